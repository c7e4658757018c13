"""Recording which supervisor a worker has.

Each supervisor gets a random id, which is kept in the column `run` until its end is recorded.
"""

import os

from keiyaku.akuma.store import inbox
from keiyaku.akuma.store.database import WorkerStore


def record_start(store: WorkerStore, worker: str) -> str | None:
    """The id for a new supervisor, or None if a kill has left it nothing to do."""
    with store.db.write() as db:
        if not store.worker(worker).has_input:
            return None
        supervisor_id = os.urandom(8).hex()
        db.execute("UPDATE workers SET run = ? WHERE id = ?", (supervisor_id, worker))
    return supervisor_id


def record_pid(store: WorkerStore, worker: str, pid: int) -> None:
    with store.db.write() as db:
        db.execute("UPDATE workers SET pid = ? WHERE id = ?", (pid, worker))


def ask_to_stop(store: WorkerStore, worker: str) -> None:
    """From now until its supervisor has ended, the worker has no rights."""
    with store.db.write() as db:
        db.execute("UPDATE workers SET stopping = 1, rest = 'killed' WHERE id = ?", (worker,))


def mark_hung(store: WorkerStore, worker: str, supervisor_id: str) -> None:
    """Record that a process would not end, unless the worker has another supervisor by now."""
    with store.change(worker), store.db.write() as db:
        db.execute(
            "UPDATE workers SET rest = 'hung' WHERE id = ? AND run = ?", (worker, supervisor_id)
        )


def record_end(store: WorkerStore, worker: str) -> None:
    with store.db.write() as db:
        inbox.mark_uncertain(store, worker)
        db.execute(
            "UPDATE workers SET run = NULL, stopping = 0, pid = NULL WHERE id = ?", (worker,)
        )
