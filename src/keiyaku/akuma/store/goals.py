"""A worker's goals. Its first prompt begins one, and other messages are corrections within it."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct, json

from keiyaku.akuma.model.events import Activity, Command, FileChange
from keiyaku.akuma.model.records import Message, Worker
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.evidence.transcript.requirements import Measured, WorkerAction


class Goal(Struct, frozen=True):
    requires: Sequence[str]
    first_turn: int
    since: float


def declare(store: WorkerStore, worker: str, requires: Sequence[str]) -> None:
    """Record that the next message to this worker begins a goal."""
    with store.db.write() as db:
        last = "(SELECT coalesce(max(id), 0) FROM messages WHERE worker = ?1)"
        db.execute(f"REPLACE INTO goals VALUES (?1, {last}, ?2)", (worker, json.encode(requires)))


def begun_by(store: WorkerStore, message: Message) -> tuple[str, ...] | None:
    """The evidence that is required by the goal that this message begins, if it begins one."""
    before = "(SELECT coalesce(max(id), 0) FROM messages WHERE worker = ?1 AND id < ?2)"
    sql = f"SELECT requires FROM goals WHERE worker = ?1 AND after = {before}"
    rows = store.db.query(sql, message.worker, message.id)
    if not rows:
        return None
    return json.decode(rows[0][0], type=tuple[str, ...])


def current(store: WorkerStore, worker: Worker) -> Goal:
    sql = "SELECT after, requires FROM goals WHERE worker = ? ORDER BY after DESC LIMIT 1"
    rows = store.db.query(sql, worker.id)
    if not rows:
        return Goal(worker.birth.archetype.require, 1, worker.born_at)
    after, stored = rows[0]
    requires = json.decode(stored)
    message = store.message_after(worker.id, after)
    turn = None
    if message:
        turn = store.turn_of(message)
    if turn is None:
        # The goal has not begun yet, so nothing counts towards it.
        return Goal(requires, store.turn_count(worker.id) + 1, math.inf)
    return Goal(requires, turn.number, turn.started_at)


def measure(events: Iterable[Activity], requires: Sequence[str]) -> Measured:
    measured = Measured.towards(requires)
    for event in events:
        if isinstance(event, Command):
            measured.add(WorkerAction(event.command, event.exit_code, event.output))
        elif isinstance(event, FileChange):
            measured.add(WorkerAction(edit=event.path))
    return measured
