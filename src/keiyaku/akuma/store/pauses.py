"""Pausing a turn, and going on with it. A pause is stored, so it outlasts any process."""

import time

from msgspec import json

from keiyaku.akuma.model.events import Outcome, PermissionRequest
from keiyaku.akuma.model.records import Pause, Worker
from keiyaku.akuma.store import budgets
from keiyaku.akuma.store.database import Store
from keiyaku.errors import Refused
from keiyaku.system.text import one_line
from keiyaku.system.units import format_time

RETRIES = 8
# Each of these waits doubles with every retry.
FIRST_WAIT_SECONDS = 60  # Where the agent names no reset, or one long past.
SKEW_SECONDS = 0.25  # Where it has only just passed: the two clocks may differ.
LONGEST_WAIT_SECONDS = 8 * 24 * 3600  # Some limits are weekly.
GO_ON = "Go on with what you were last asked, from where you stopped."


def describe(pause: Pause) -> str:
    words = one_line(pause.words, 300)
    if pause.until:
        return f"a usage limit, until {format_time(pause.until)}: {words}"
    if pause.kind == "budget":
        return f"the budget has run out: {words}"
    return f"it asks permission: {words}"


def for_budget(store: Store, worker: str, budget: budgets.Budget) -> None:
    _suspend(store, worker, Pause("budget", budget.describe()))
    if store.worker(budget.holder).budget_usd != budget.limit_usd:  # Raised while it was stopping.
        lift_if_funded(store, store.worker(worker))


def for_limit(store: Store, worker: str, outcome: Outcome) -> bool:
    """Pause until the limit lifts, unless this turn has waited often enough."""
    retries, now = store.worker(worker).retries, time.time()
    if retries >= RETRIES:
        return False
    until = outcome.resets_at or 0
    if until <= now:
        just_passed = now - until < FIRST_WAIT_SECONDS
        until = now + (SKEW_SECONDS if just_passed else FIRST_WAIT_SECONDS) * 2**retries
    until = min(until, now + LONGEST_WAIT_SECONDS)
    _suspend(store, worker, Pause("usage-limit", outcome.text, until=until))
    store.set(worker, retries=retries + 1)
    return True


def lift_if_due(store: Store, worker: Worker) -> bool:
    """Whether its open turn can go on now."""
    if worker.pause and worker.pause.until and worker.pause.until <= time.time():
        store.set(worker.id, pause=None, resume=f"A usage limit paused you, and is over. {GO_ON}")
        return True
    return worker.pause is None


def lift_if_funded(store: Store, worker: Worker) -> None:
    if worker.pause and worker.pause.kind == "budget" and not budgets.exhausted(store, worker.id):
        news = f"Your budget ran out, and was raised. {GO_ON}"
        store.set(worker.id, pause=None, resume=news if worker.turn else None)


def outlasts_crash(store: Store, worker: Worker) -> bool:
    """Whether its turn stays open now that its supervisor has died."""
    if worker.pause and worker.has_input:  # Another will be started, and might die as well.
        store.set(worker.id, retries=worker.retries + 1)
        return worker.retries < RETRIES
    return worker.pause is not None


def for_request(store: Store, worker: str, run: str, request: PermissionRequest) -> None:
    """Pause, unless this very action was decided while no agent was there to hear it."""
    name, action = request.id, request.action
    with store.change(worker) as db:
        decided = db.execute(
            "UPDATE requests SET run = ?1, name = ?2 WHERE id = (SELECT min(id) FROM requests"
            " WHERE worker = ?3 AND state IN ('approved', 'denied') AND action = ?4 AND run != ?1)",
            (run, name, worker, action),
        )
        if not decided.rowcount:
            insert = "INSERT INTO requests (run, name, worker, action) VALUES (?, ?, ?, ?)"
            db.execute(insert, (run, name, worker, action))


def decide(store: Store, worker: str, request: int | None, *, allowed: bool) -> Pause:
    """Answer the oldest open request. The caller must then wake the worker."""
    with store.change(worker) as db:
        now = store.worker(worker)
        pause = None if now.stopping else now.pause
        if pause is None or pause.request is None:
            why = describe(pause) if pause else f"it is {now.life}"
            hint = "--budget USD raises a budget" if pause and pause.kind == "budget" else ""
            raise Refused("no-request", f"{worker} is asking for no permission; {why}", hint)
        if request not in (None, pause.request):
            message = f"{worker} is not waiting on request {request}, but on {pause.request}"
            raise Refused("stale-request", message, describe(pause))
        verdict = "approved" if allowed else "denied"
        update = "UPDATE requests SET state = ? WHERE id = ? RETURNING run"
        ((asker,),) = db.execute(update, (verdict, pause.request))
        if asker != now.run:
            news = (
                f"You were restarted before this could run, and it is now {verdict}: {pause.words}"
            )
            store.set(worker, resume=f"{news}\n{now.resume or GO_ON}")
    return pause


def take_verdicts(store: Store, worker: str, run: str) -> list[tuple[str, bool]]:
    """What to tell this run's agent. Each verdict is closed first, so none can serve twice."""
    decided = "worker = ? AND state IN ('approved', 'denied') AND run = ?"
    rows = store.db.query(f"SELECT id, name, state FROM requests WHERE {decided}", worker, run)
    for id, _, _ in rows:
        with store.db.write() as db:
            db.execute("UPDATE requests SET state = 'closed' WHERE id = ?", (id,))
    return [(name, state == "approved") for _, name, state in rows]


def _suspend(store: Store, worker: str, pause: Pause) -> None:
    """Its agent is gone, and with it whatever that was asking."""
    with store.db.write() as db:
        store.set(worker, pause=json.encode(pause))
        close = "UPDATE requests SET state = 'closed' WHERE worker = ? AND state = 'open'"
        db.execute(close, (worker,))
