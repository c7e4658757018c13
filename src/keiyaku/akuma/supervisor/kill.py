"""Killing workers.

A worker first loses its rights. Its supervisor is then asked to cancel the turn, and is killed if
it has not ended in time. A worker whose processes outlast that too is marked as hung.
"""

from collections.abc import Sequence

from keiyaku.akuma.store import inbox, supervisors, turns
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.akuma.supervisor.waiting import watch
from keiyaku.system import bell

CANCEL_SECONDS = 8  # The supervisor's own deadlines, to cancel and to close, fit in this.
FORCE_SECONDS = 5


def kill(store: WorkerStore, workers: Sequence[str]) -> list[str]:
    """Stop the workers, and their descendants that are at work. Returns all that were stopped.

    Only the supervisor that each has now is stopped. A successor of that one is left alone.
    """
    stopped = []
    ending: dict[str, str] = {}
    family = list(workers)
    # The list grows as children are found. Parents come first, since a worker that has lost its
    # rights can call no more children.
    for worker in family:
        with store.change(worker):
            if worker in workers or store.worker(worker).life in ("running", "paused", "hung"):
                stopped.append(worker)
                inbox.hold(store, worker)
                supervisor_id = _ask_to_stop(store, worker)
                if supervisor_id:
                    ending[worker] = supervisor_id
        for child in store.children(worker):
            if child.id not in family:
                family.append(child.id)
    _enforce(store, ending)
    for worker in stopped:
        lifecycle.finish_guard(store, worker)
    return stopped


def stop_owned_turns(store: WorkerStore, owner: str) -> None:
    """Stop the turns that an owner's messages began, and wait until they have stopped."""
    _enforce(store, cancel_owned_work(store, owner))


def cancel_owned_work(store: WorkerStore, owner: str) -> dict[str, str]:
    """Take back an owner's pending messages, and ask for its turns to stop. Other messages go on.

    Returns the ids of the supervisors that have to end, by worker.
    """
    ending = {}
    with store.transaction():
        owned = inbox.withdraw(store, owner)
        for one in owned:
            if one.turn is None or one.turn != store.worker(one.worker).turn:
                continue
            supervisor_id = _ask_to_stop(store, one.worker)
            if supervisor_id:
                ending[one.worker] = supervisor_id
    for worker in {one.worker for one in owned}:
        bell.ring(lifecycle.doorbell(store, worker))
        bell.ring(store.bell(worker))
        bell.ring(store.bell())
    return ending


def _ask_to_stop(store: WorkerStore, worker: str) -> str | None:
    """Take the worker's rights away. Returns the id of the supervisor that has to end."""
    supervisor_id = store.worker(worker).supervisor_id
    if supervisor_id:
        supervisors.ask_to_stop(store, worker)
    else:
        turns.end_turn(store, worker, "killed")  # A paused turn may have no supervisor.
    return supervisor_id


def _enforce(store: WorkerStore, ending: dict[str, str]) -> None:
    """Wait for these supervisors to end, and kill those that do not."""
    for worker in ending:
        bell.ring(lifecycle.doorbell(store, worker))
    if not _wait_for_end(store, ending, CANCEL_SECONDS):
        return
    from keiyaku.akuma.supervisor import strays  # It imports psutil.

    for worker, supervisor_id in ending.items():
        current = store.worker(worker)
        if current.supervisor_id == supervisor_id and current.pid:
            strays.kill_supervisor(supervisor_id, current.pid)
    for worker in _wait_for_end(store, ending, FORCE_SECONDS):
        supervisors.mark_hung(store, worker, ending[worker])


def _wait_for_end(store: WorkerStore, ending: dict[str, str], seconds: float) -> list[str]:
    """Returns the workers that still have the same supervisor after `seconds`."""
    left: list[str] = []
    for workers in watch(store, list(ending), seconds):
        left = [worker.id for worker in workers if worker.supervisor_id == ending[worker.id]]
        if not left:
            break
    return left
