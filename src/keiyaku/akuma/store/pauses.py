"""Pausing a turn, and going on with it. A pause is stored, so it outlasts any process."""

import time

from msgspec import Struct

from keiyaku.akuma.model.events import Outcome, PermissionRequest
from keiyaku.akuma.model.records import Pause, Worker
from keiyaku.akuma.store import budgets
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused
from keiyaku.system.text import one_line
from keiyaku.system.units import format_time

RETRIES = 8
# Each of these waits doubles with every retry.
FIRST_WAIT_SECONDS = 60  # If the agent names no time for the reset, or one long past.
SKEW_SECONDS = 0.25  # If the reset has only just passed, since the two clocks may differ.
LONGEST_WAIT_SECONDS = 8 * 24 * 3600  # Some limits are weekly.
GO_ON = "Go on with what you were last asked, from where you stopped."


class PermissionAnswer(Struct, frozen=True):
    request: str  # The agent's own id for its request.
    allowed: bool


def describe(pause: Pause) -> str:
    words = one_line(pause.words, 300)
    if pause.until:
        return f"a usage limit, until {format_time(pause.until)}: {words}"
    if pause.kind == "budget":
        return f"the budget has run out: {words}"
    return f"it asks permission: {words}"


def for_budget(store: WorkerStore, worker: str, budget: budgets.Budget) -> None:
    """Pause until the budget is raised."""
    _suspend(store, worker, Pause("budget", budget.describe()))
    # Somebody may have raised it while the agent was being stopped.
    if store.worker(budget.holder).budget_usd != budget.limit_usd:
        lift_if_funded(store, store.worker(worker))


def for_limit(store: WorkerStore, worker: str, outcome: Outcome) -> bool:
    """Pause until a usage limit lifts. Returns False if this turn has waited often enough."""
    retries = store.worker(worker).retries
    if retries >= RETRIES:
        return False
    until = _time_to_retry(outcome.resets_at or 0, retries)
    _suspend(store, worker, Pause("usage-limit", outcome.text, until=until))
    store.set_retries(worker, retries + 1)
    return True


def _time_to_retry(resets_at: float, retries: int) -> float:
    now = time.time()
    if resets_at > now:
        until = resets_at
    elif now - resets_at < FIRST_WAIT_SECONDS:
        until = now + SKEW_SECONDS * 2**retries
    else:
        until = now + FIRST_WAIT_SECONDS * 2**retries
    return min(until, now + LONGEST_WAIT_SECONDS)


def lift_if_due(store: WorkerStore, worker: Worker) -> bool:
    """End a pause whose usage limit has lifted. Returns whether the open turn can go on."""
    if worker.pause is None:
        return True
    if worker.pause.until and worker.pause.until <= time.time():
        store.lift_pause(worker.id, f"A usage limit paused you, and is over. {GO_ON}")
        return True
    return False


def lift_if_funded(store: WorkerStore, worker: Worker) -> None:
    """End a pause for a budget that is no longer spent."""
    if worker.pause is None or worker.pause.kind != "budget":
        return
    if budgets.exhausted(store, worker.id):
        return
    resume = None
    if worker.turn:
        resume = f"Your budget ran out, and was raised. {GO_ON}"
    store.lift_pause(worker.id, resume)


def outlasts_crash(store: WorkerStore, worker: Worker) -> bool:
    """Whether its turn stays open now that its supervisor has died."""
    if worker.pause is None:
        return False
    if not worker.has_input:
        return True
    # Another supervisor will be started, and might die as well. So this counts as a retry.
    store.set_retries(worker.id, worker.retries + 1)
    return worker.retries < RETRIES


def for_request(
    store: WorkerStore, worker: str, supervisor_id: str, request: PermissionRequest
) -> None:
    """Pause until somebody answers the agent's request for permission.

    If an earlier agent asked for the same action and died before it got the answer, that answer
    applies, and there is no pause.
    """
    with store.change(worker), store.db.write() as db:
        answered = db.execute(
            "UPDATE requests SET run = ?1, name = ?2 WHERE id = (SELECT min(id) FROM requests"
            " WHERE worker = ?3 AND state IN ('approved', 'denied') AND action = ?4 AND run != ?1)",
            (supervisor_id, request.id, worker, request.action),
        )
        if not answered.rowcount:
            db.execute(
                "INSERT INTO requests (run, name, worker, action) VALUES (?, ?, ?, ?)",
                (supervisor_id, request.id, worker, request.action),
            )


def decide(store: WorkerStore, worker: str, request: int | None, *, allowed: bool) -> Pause:
    """Answer the oldest open request. The caller must then wake the worker."""
    state = "approved" if allowed else "denied"
    with store.change(worker), store.db.write() as db:
        current = store.worker(worker)
        pause = _require_open_request(current, request)
        db.execute("UPDATE requests SET state = ? WHERE id = ?", (state, pause.request))
        query = "SELECT run FROM requests WHERE id = ?"
        asked_under = db.execute(query, (pause.request,)).fetchall()[0][0]
        if asked_under != current.supervisor_id:
            news = f"You were restarted before this could run, and it is now {state}: {pause.words}"
            store.set_resume(worker, f"{news}\n{current.resume or GO_ON}")
    return pause


def _require_open_request(worker: Worker, request: int | None) -> Pause:
    pause = worker.pause
    not_asking = f"{worker.id} is asking for no permission"
    if pause is None or worker.stopping:
        raise Refused("no-request", f"{not_asking}; it is {worker.life}")
    if pause.request is None:
        hint = ""
        if pause.kind == "budget":
            hint = "--budget USD raises a budget"
        raise Refused("no-request", f"{not_asking}; {describe(pause)}", hint)
    if request not in (None, pause.request):
        message = f"{worker.id} is not waiting on request {request}, but on {pause.request}"
        raise Refused("stale-request", message, describe(pause))
    return pause


def take_answers(store: WorkerStore, worker: str, supervisor_id: str) -> list[PermissionAnswer]:
    """The answers for this supervisor's agent. Each is closed first, so none can serve twice."""
    rows = store.db.query(
        "SELECT id, name, state FROM requests"
        " WHERE worker = ? AND state IN ('approved', 'denied') AND run = ?",
        worker,
        supervisor_id,
    )
    answers = []
    for id, name, state in rows:
        with store.db.write() as db:
            db.execute("UPDATE requests SET state = 'closed' WHERE id = ?", (id,))
        answers.append(PermissionAnswer(name, allowed=state == "approved"))
    return answers


def _suspend(store: WorkerStore, worker: str, pause: Pause) -> None:
    """Pause a worker whose agent has been closed. That agent's open requests close with it."""
    with store.db.write() as db:
        store.set_pause(worker, pause)
        close = "UPDATE requests SET state = 'closed' WHERE worker = ? AND state = 'open'"
        db.execute(close, (worker,))
