"""Starting a worker's supervisor, noticing that it has crashed, and clearing up after it."""

import os
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store import inbox, pauses, supervisors, turns
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import environment
from keiyaku.errors import KeiyakuError
from keiyaku.sandbox import main_checkout, places
from keiyaku.system import background, bell
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held

ENTRY = "keiyaku.processes.supervisor"


def lock_file(store: WorkerStore, worker: str) -> Path:
    """Whoever starts a supervisor locks this and hands it on, so it is held from the start."""
    return store.directory(worker) / "lock"


def doorbell(store: WorkerStore, worker: str) -> Path:
    """The bell that the worker's supervisor listens to."""
    return store.directory(worker) / "doorbell"


def log_file(store: WorkerStore, worker: str) -> Path:
    return store.directory(worker) / "supervisor.log"


def scratch(store: WorkerStore, worker: str, supervisor_id: str) -> Path:
    return store.directory(worker) / supervisor_id


def wake(store: WorkerStore, worker: str) -> None:
    """See that a supervisor attends to whatever input has been committed."""
    lock = Lock(lock_file(store, worker))
    # Whoever frees the lock looks at the inbox again: a sender may have found it held meanwhile.
    while store.worker(worker).has_input:
        if not lock.try_acquire():
            bell.ring(doorbell(store, worker))
            return
        try:
            crashed = store.worker(worker).supervisor_id
            if crashed and not record_crash(store, worker, crashed, hold=False):
                return
            supervisor_id = supervisors.record_start(store, worker)
            if supervisor_id:
                _spawn(store, worker, supervisor_id, lock)
                return
        finally:
            lock.release()


def observe(store: WorkerStore, worker: Worker) -> Worker:
    """The worker as it truly is. The first process to notice a crash records it here."""
    if worker.rest == "hung" or not (worker.supervisor_id or worker.has_input):
        return worker
    # The worker was read before the lock is looked at. If its supervisor ended properly in
    # between, `record_crash` finds nothing to record.
    if is_held(lock_file(store, worker.id)):
        return worker
    if worker.supervisor_id:
        record_crash(store, worker.id, worker.supervisor_id, hold=True)
    wake(store, worker.id)  # Its sender may have died between committing and waking.
    return store.worker(worker.id)


def record_crash(store: WorkerStore, worker: str, supervisor_id: str, *, hold: bool) -> bool:
    """Clear up after a supervisor that is gone. Returns whether a successor may start.

    With `hold`, pending messages wait until another one comes. Otherwise a supervisor that cannot
    start would be retried without end.
    """
    if not end_processes(store, worker, supervisor_id):
        return False
    with store.change(worker):
        current = store.worker(worker)
        if current.supervisor_id == supervisor_id:
            # The crash is recorded in any case. `reconcile` tries again, and shows the error.
            with suppress(OSError, KeiyakuError):
                _finish_guard(store, current)
            if current.stopping:
                turns.end_turn(store, worker, "killed")
            elif not pauses.outlasts_crash(store, current):
                words = f"its supervisor died; its log is {log_file(store, worker)}"
                turns.end_turn(store, worker, "crashed", words)
                if hold:
                    inbox.hold(store, worker)
            supervisors.record_end(store, worker)
    remove_tree(scratch(store, worker, supervisor_id))
    return True


def finish_guard(store: WorkerStore, worker: str) -> None:
    """Look through the user's checkout, if the worker's last supervisor did not live to do so."""
    if not main_checkout.is_guarding(store.world, places.place_of(store.world, worker)):
        return
    with store.transaction():  # No supervisor can start meanwhile, and begin a guard of its own.
        current = store.worker(worker)
        if not current.supervisor_id:
            _finish_guard(store, current)


def _finish_guard(store: WorkerStore, worker: Worker) -> None:
    if not _is_supervised_in_original(store, worker.id):
        place = places.place_of(store.world, worker.id)
        main_checkout.finish_abandoned(store.world, place, worker.active_at)


def end_processes(store: WorkerStore, worker: str, supervisor_id: str) -> bool:
    """End every process that a supervisor started. If one will not go, the worker is hung."""
    from keiyaku.akuma.supervisor import strays  # It imports psutil.

    if _is_supervised_in_original(store, worker):
        return True
    if strays.end(supervisor_id, scratch(store, worker, supervisor_id)):
        return True
    supervisors.mark_hung(store, worker, supervisor_id)
    return False


def _is_supervised_in_original(store: WorkerStore, worker: str) -> bool:
    """A World that was copied while a worker ran knows of processes that are not its own."""
    original = store.world.original
    if original is None:
        return False
    lock = lock_file(store, worker).relative_to(store.world.state)
    return is_held(os.fsdecode(original.state) / lock)


def _spawn(store: WorkerStore, worker: str, supervisor_id: str, lock: Lock) -> None:
    arguments = [worker, supervisor_id, *store.world.arguments]
    env = environment.inherited(os.environ)
    background.hand_on(lock, ENTRY, arguments, log_file(store, worker), env)
