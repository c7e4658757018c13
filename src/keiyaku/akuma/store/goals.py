"""A worker's goals. Its first prompt begins one, and other messages are corrections within it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, json

from keiyaku.akuma.model.events import Activity, Command, FileChange
from keiyaku.akuma.model.records import Message, Worker
from keiyaku.akuma.store.database import Store
from keiyaku.evidence.transcript.requirements import Measured, Record


class Goal(Struct, frozen=True):
    requires: Sequence[str]
    first_turn: int
    since: float


def declare(store: Store, worker: str, requires: Sequence[str]) -> None:
    """The next message to this worker begins a goal."""
    with store.db.write() as db:
        last = "(SELECT coalesce(max(id), 0) FROM messages WHERE worker = ?1)"
        db.execute(f"REPLACE INTO goals VALUES (?1, {last}, ?2)", (worker, json.encode(requires)))


def begun_by(store: Store, message: Message) -> tuple[str, ...] | None:
    before = "(SELECT coalesce(max(id), 0) FROM messages WHERE worker = ?1 AND id < ?2)"
    sql = f"SELECT requires FROM goals WHERE worker = ?1 AND after = {before}"
    found = store.db.query(sql, message.worker, message.id)
    return json.decode(found[0][0], type=tuple[str, ...]) if found else None


def current(store: Store, worker: Worker) -> Goal:
    sql = "SELECT after, requires FROM goals WHERE worker = ? ORDER BY after DESC LIMIT 1"
    for after, requires in store.db.query(sql, worker.id):
        first = store.messages("worker = ? AND id > ?", worker.id, after, limit=1)
        turn = store.turn(worker.id, first[0].turn) if first and first[0].turn else None
        number = turn.number if turn else store.turn_count(worker.id) + 1
        return Goal(json.decode(requires), number, turn.started_at if turn else float("inf"))
    return Goal(worker.birth.archetype.require, 1, worker.born_at)


def measure(events: Iterable[Activity]) -> Measured:
    measured = Measured()
    for event in events:
        if isinstance(event, Command):
            measured.add(Record(event.command, event.exit_code, event.output))
        elif isinstance(event, FileChange):
            measured.add(Record(edit=event.path))
    return measured
