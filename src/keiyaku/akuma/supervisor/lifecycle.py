"""A run is the life of one supervisor: starting it, ending it, and noticing that it crashed."""

import os
from pathlib import Path

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store import inbox, pauses, turns
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import environment
from keiyaku.system import background, bell
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held

ENTRY = "keiyaku.processes.supervisor"


def lock_file(store: Store, worker: str) -> Path:
    """Locked by whoever starts a supervisor, which inherits it: a run is alive from the start."""
    return store.directory(worker) / "lock"


def doorbell(store: Store, worker: str) -> Path:
    """The bell that the worker's supervisor listens to."""
    return store.directory(worker) / "doorbell"


def log_file(store: Store, worker: str) -> Path:
    return store.directory(worker) / "supervisor.log"


def scratch(store: Store, worker: str, run: str) -> Path:
    return store.directory(worker) / run


def wake(store: Store, worker: str) -> None:
    """See that a supervisor attends to whatever input has been committed."""
    lock = Lock(lock_file(store, worker))
    # Whoever frees the lock looks at the inbox again: a sender may have found it held meanwhile.
    while store.worker(worker).has_input:
        if not lock.try_acquire():
            return bell.ring(doorbell(store, worker))
        try:
            before = store.worker(worker).run
            if before and not record_crash(store, worker, before, hold=False):
                return None
            if run := _begin(store, worker):
                return _spawn(store, worker, run, lock)
        finally:
            lock.release()
    return None


def observe(store: Store, worker: Worker) -> Worker:
    """The worker as it truly is: a crash is recorded by the first to notice it."""
    if worker.rest == "hung" or not (worker.run or worker.has_input):
        return worker
    # The run was read first. If it has ended since, `record_crash` finds nothing to record.
    if is_held(lock_file(store, worker.id)):
        return worker
    if worker.run:
        record_crash(store, worker.id, worker.run, hold=True)
    wake(store, worker.id)  # Its sender may have died between committing and waking.
    return store.worker(worker.id)


def record_crash(store: Store, worker: str, run: str, *, hold: bool) -> bool:
    """Clear up after a supervisor that is gone. Returns whether a successor may start."""
    if not clear(store, worker, run):
        return False
    with store.change(worker):
        now = store.worker(worker)
        if now.run == run:
            if now.stopping:
                turns.end_turn(store, worker, "killed")
            elif not pauses.outlasts_crash(store, now):
                words = f"its supervisor died; its log is {log_file(store, worker)}"
                turns.end_turn(store, worker, "crashed", words)
                if hold:  # Or a supervisor that cannot start would be retried without end.
                    inbox.hold(store, worker)
            end(store, worker)
    remove_tree(scratch(store, worker, run))
    return True


def clear(store: Store, worker: str, run: str) -> bool:
    """End every process of the run's agent. If one will not go, the worker is hung."""
    from keiyaku.akuma.supervisor import strays

    if _runs_in_original(store, worker) or strays.end(run, scratch(store, worker, run)):
        return True
    mark_hung(store, worker, run)
    return False


def _runs_in_original(store: Store, worker: str) -> bool:
    """A World that was copied in the middle of a run knows of processes that are not its own."""
    original, lock = store.world.original, lock_file(store, worker).relative_to(store.world.state)
    return original is not None and is_held(os.fsdecode(original.state) / lock)


def mark_hung(store: Store, worker: str, run: str) -> None:
    with store.change(worker) as db:
        db.execute("UPDATE workers SET rest = 'hung' WHERE id = ? AND run = ?", (worker, run))


def end(store: Store, worker: str) -> None:
    """Write the end record."""
    with store.db.write() as db:
        turns.doubt_unacknowledged(store, worker)
        db.execute(
            "UPDATE workers SET run = NULL, stopping = 0, pid = NULL WHERE id = ?", (worker,)
        )


def _begin(store: Store, worker: str) -> str | None:
    with store.db.write() as db:
        if not store.worker(worker).has_input:  # A kill came first.
            return None
        run = os.urandom(8).hex()
        db.execute("UPDATE workers SET run = ? WHERE id = ?", (run, worker))
    return run


def _spawn(store: Store, worker: str, run: str, lock: Lock) -> None:
    arguments = [worker, run, *store.world.arguments]
    env = environment.inherited(os.environ)
    background.hand_on(lock, ENTRY, arguments, log_file(store, worker), env)
