"""Killing: withdraw the worker's rights, cancel, then force, each with a deadline."""

from collections.abc import Sequence

from keiyaku.akuma.store import inbox, turns
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.akuma.supervisor.waiting import watch
from keiyaku.system import bell

CANCEL_SECONDS = 8  # The supervisor's own deadlines, to cancel and to close, fit in this.
FORCE_SECONDS = 5


def kill(store: Store, workers: Sequence[str]) -> list[str]:
    """Stop the workers, and their descendants that are at work. Returns all that were stopped.

    It is the run that each has now that is stopped. A successor of that run is left alone.
    """
    doomed, stopped, family = {}, [], list(workers)
    for worker in family:  # Parents first: one that has lost its rights calls no more children.
        with store.change(worker):
            if worker in workers or store.worker(worker).life in ("running", "paused", "hung"):
                stopped.append(worker)
                inbox.hold(store, worker)
                if run := _withdraw(store, worker):
                    doomed[worker] = run
        family += [one.id for one in store.workers("parent = ?", worker) if one.id not in family]
    _enforce(store, doomed)
    return stopped


def close_host(store: Store, host: str) -> None:
    """Stop the turns that a host's messages began, and wait until they have stopped."""
    _enforce(store, disown(store, host))


def disown(store: Store, host: str) -> dict[str, str]:
    """Take back a host's waiting messages and doom its runs. Others' messages go on."""
    doomed = {}
    with store.db.write() as db:
        db.execute(
            "UPDATE messages SET state = 'withdrawn' WHERE host = ? AND state = 'pending'", (host,)
        )
        owned = set(db.execute("SELECT worker, turn FROM messages WHERE host = ?", (host,)))
        for worker, turn in owned:
            if turn and turn == store.worker(worker).turn and (run := _withdraw(store, worker)):
                doomed[worker] = run
    for worker in {worker for worker, _ in owned}:
        for listeners in lifecycle.doorbell(store, worker), store.bell(worker), store.bell():
            bell.ring(listeners)
    return doomed


def _enforce(store: Store, doomed: dict[str, str]) -> None:
    for worker in doomed:
        bell.ring(lifecycle.doorbell(store, worker))
    if not _outlast(store, doomed, CANCEL_SECONDS):
        return
    from keiyaku.akuma.supervisor.strays import kill_supervisor

    for worker, run in doomed.items():
        now = store.worker(worker)
        if now.run == run and now.pid:
            kill_supervisor(run, now.pid)
    for worker in _outlast(store, doomed, FORCE_SECONDS):
        lifecycle.mark_hung(store, worker, doomed[worker])


def _withdraw(store: Store, worker: str) -> str | None:
    """Take the worker's rights away, and name the run that has to end."""
    if run := store.worker(worker).run:
        store.set(worker, stopping=True, rest="killed")
    else:
        turns.end_turn(store, worker, "killed")  # A paused turn has no run.
    return run


def _outlast(store: Store, doomed: dict[str, str], seconds: float) -> list[str]:
    """The workers whose doomed run is still there after `seconds`."""
    left: list[str] = []
    for workers in watch(store, list(doomed), seconds):
        left = [worker.id for worker in workers if worker.run == doomed[worker.id]]
        if not left:
            break
    return left
