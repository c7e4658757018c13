"""Killing: withdraw the worker's rights, cancel, then force, each with a deadline."""

from collections.abc import Sequence

from keiyaku.akuma import inbox, runs
from keiyaku.akuma.store import Store
from keiyaku.akuma.waiting import watch
from keiyaku.system import bell

CANCEL_SECONDS = 8  # The supervisor's own deadlines, to cancel and to close, fit in this.
FORCE_SECONDS = 5


def kill(store: Store, workers: Sequence[str]) -> None:
    """Stop the run that each worker has now. A successor of that run is left alone."""
    doomed = {worker: run for worker in workers if (run := _withdraw(store, worker))}
    if not _outlast(store, doomed, CANCEL_SECONDS):
        return
    from keiyaku.akuma.strays import kill_supervisor

    for worker, run in doomed.items():
        now = store.worker(worker)
        if now.run == run and now.pid:
            kill_supervisor(run, now.pid)
    for worker in _outlast(store, doomed, FORCE_SECONDS):
        runs.mark_hung(store, worker, doomed[worker])


def _withdraw(store: Store, worker: str) -> str | None:
    with store.change(worker) as db:
        inbox.hold(store, worker)
        db.execute(
            "UPDATE workers SET stopping = run IS NOT NULL, rest = 'killed' WHERE id = ?", (worker,)
        )
        run = store.worker(worker).run
    bell.ring(runs.doorbell(store, worker))
    return run


def _outlast(store: Store, doomed: dict[str, str], seconds: float) -> list[str]:
    """The workers whose doomed run is still there after `seconds`."""
    left: list[str] = []
    for workers in watch(store, list(doomed), seconds):
        left = [worker.id for worker in workers if worker.run == doomed[worker.id]]
        if not left:
            break
    return left
