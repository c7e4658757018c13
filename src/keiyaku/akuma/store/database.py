"""Every worker of a World, in one SQLite file: the tables, and reading them."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json

from keiyaku.akuma.model.events import Activity, Conversation
from keiyaku.akuma.model.records import (
    Birth,
    Entry,
    Message,
    MessageState,
    Pause,
    Turn,
    Worker,
    WorkerChange,
)
from keiyaku.akuma.store import births
from keiyaku.akuma.store.schema import MIGRATIONS
from keiyaku.system import bell
from keiyaku.system.db import Database
from keiyaku.world import World

COLUMNS = (
    "id",
    "alias",
    "birth",
    "born_at",
    "active_at",
    "rest",
    "conversation",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "priced_usd",
    "guessed_usd",
    "budget_usd",
    "payer",
    "fork_point",
    "resume",
    "retries",
    "files_changed",
    "turn",
    "run",
    "stopping",
    "pid",
)
# After the columns come three computed values: the worker's pause, whether a message is due,
# and whether one of those messages interrupts the turn in progress.
WORKERS = f"""
    SELECT {", ".join(COLUMNS)},
        coalesce(pause, (
            SELECT json_object('kind', 'permission', 'words', action, 'request', id) FROM requests
            WHERE worker = workers.id AND state = 'open' ORDER BY id LIMIT 1)),
        EXISTS (
            SELECT 1 FROM messages WHERE worker = workers.id AND state = 'pending' AND NOT held),
        EXISTS (
            SELECT 1 FROM messages WHERE worker = workers.id AND state = 'pending' AND NOT held
            AND interrupts = workers.turn)
    FROM workers"""
IN_TREE = """id IN (
    WITH RECURSIVE tree (id) AS (
        VALUES (?) UNION SELECT workers.id FROM workers JOIN tree ON parent = tree.id)
    SELECT id FROM tree)"""
MESSAGES = "SELECT id, worker, text, schema, steers, state, turn, at, held, host FROM messages"
TURNS = "SELECT number, started_at, ended_at, ending, text, failure, fork_point FROM turns"
NO_LIMIT = -1
OWN_REPOSITORY = "."

Row = TypeVar("Row")

_activity: json.Decoder[Activity] = json.Decoder(Activity)


class WorkerStore:
    """The workers of one World. Only the modules of this package may use `db`."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.db = Database(world.state / "akuma.sqlite", MIGRATIONS, on_commit=world.announce)

    def directory(self, worker: str) -> Path:
        """Holds a worker's lock, bells and log, and the scratch directory of each supervisor."""
        return self.world.state / "akuma" / worker.rpartition("/")[2]

    def bell(self, worker: str | None = None) -> Path:
        """The bell that rings on every change to `worker`.

        With no worker, the bell that rings when the life of any worker may have changed.
        """
        if worker:
            return self.directory(worker) / "bell"
        return self.world.state / "akuma" / "bell"

    def transaction(self) -> AbstractContextManager[object]:
        """Make several reads and writes one step. No other process can write meanwhile."""
        return self.db.write()

    @contextmanager
    def change(self, worker: str, *, life: bool = True) -> Iterator[None]:
        """A transaction, after which those who wait on `worker` are woken.

        Pass `life=False` for a change that cannot alter its life, such as a new event.
        """
        with self.transaction():
            yield
        bell.ring(self.bell(worker))
        if life:
            bell.ring(self.bell())

    # Making and changing workers.

    def new_id(self, archetype: str) -> str:
        """An id whose last eight digits no other worker has, since they name it too."""
        while True:
            digits = os.urandom(4).hex()
            if not self.db.query("SELECT 1 FROM workers WHERE id LIKE ?", f"%/{digits}"):
                return f"aku/{archetype}/{digits}"

    def add(
        self,
        worker: str,
        birth: Birth,
        payer: str,
        *,
        alias: str | None = None,
        key: str | None = None,
    ) -> None:
        """Store a new worker. If another worker has `alias`, that one loses it."""
        self.world.note_address()
        stored = births.encode(birth, self.directory(worker))
        with self.db.write() as db:
            now = time.time()
            db.execute("UPDATE workers SET alias = NULL WHERE alias = ?", (alias,))
            db.execute(
                "INSERT INTO workers"
                " (id, alias, key, parent, birth, budget_usd, payer, born_at, active_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (worker, alias, key, birth.parent, stored, birth.budget_usd, payer, now, now),
            )

    def set_birth(self, worker: str, birth: Birth) -> None:
        self._update(worker, birth=births.encode(birth, self.directory(worker)))

    def set_payer(self, worker: str, payer: str) -> None:
        self._update(worker, payer=payer)

    def set_budget(self, worker: str, usd: float) -> None:
        self._update(worker, budget_usd=usd)

    def set_conversation(
        self, worker: str, conversation: Conversation | None, fork_point: str | None = None
    ) -> None:
        """With a `fork_point`, the conversation is another worker's, to be branched there."""
        self._update(worker, conversation=json.encode(conversation), fork_point=fork_point)

    def set_resume(self, worker: str, words: str | None) -> None:
        self._update(worker, resume=words)

    def set_retries(self, worker: str, retries: int) -> None:
        self._update(worker, retries=retries)

    def set_pause(self, worker: str, pause: Pause) -> None:
        self._update(worker, pause=json.encode(pause))

    def lift_pause(self, worker: str, resume: str | None) -> None:
        self._update(worker, pause=None, resume=resume)

    # Finding workers. Every list but a lineage has the last active worker first.

    def worker(self, worker: str) -> Worker:
        return self._workers("id = ?", worker)[0]

    def all_workers(self) -> list[Worker]:
        return self._workers()

    def worker_with_key(self, key: str | None) -> Worker | None:
        """The worker that was called with this idempotency key."""
        return _first(self._workers("key = ?", key))

    def worker_named(self, name: str) -> Worker | None:
        """By id, by alias without its `@`, or by the eight digits that end an id."""
        found = self._workers("id = ? OR alias = ?", name, f"@{name}")
        if not found:
            found = self._workers("substr(id, -9) = ?", f"/{name}")
        return _first(found)

    def lineage(self, worker: Worker) -> list[Worker]:
        """The worker, then the one that called it, and so on."""
        found = [worker]
        while worker.birth.parent:
            worker = self.worker(worker.birth.parent)
            found.append(worker)
        return found

    def children(self, worker: str) -> list[Worker]:
        return self._workers("parent = ?", worker)

    def tree(self, worker: str) -> list[Worker]:
        """The worker and its descendants."""
        return self._workers(IN_TREE, worker)

    def of_note(self, contracts: Sequence[str]) -> list[Worker]:
        """Those that are not simply at rest, and those that work on a contract of these names.

        The contract may be in any repository: `contract_in` tells them apart.
        """
        where = """run NOT NULL OR turn NOT NULL OR rest NOT IN ('asleep', 'killed')
            OR id IN (SELECT worker FROM messages WHERE state = 'pending')
            OR json_extract(CAST(birth AS TEXT), '$.contract')
                IN (SELECT value FROM json_each(?))"""
        return self._workers(where, json.encode(contracts).decode())

    def idle_since(self, moment: float) -> list[Worker]:
        """The workers that have no supervisor, and have done nothing since `moment`."""
        return self._workers("active_at < ? AND run IS NULL", moment)

    def any_supervised(self) -> bool:
        """Whether any worker has a supervisor. Inside a `transaction`, none can start."""
        return self._count("workers", "run IS NOT NULL") > 0

    def repository_name(self, repo: World) -> str:
        """What a worker records as the repository that its contract is in.

        The name of a World follows it when it is moved. The workers' own World is not named,
        so that the workers of a copy belong to the contracts of that copy.
        """
        if repo.state == self.world.state:
            return OWN_REPOSITORY
        return repo.name

    def contract_in(self, worker: Worker, repo: World) -> str | None:
        """The contract that the worker works on, unless that is in another repository."""
        recorded = worker.birth.contract_repository
        if recorded is None or recorded == self.repository_name(repo):
            return worker.birth.contract
        return None

    # Reading messages. Every list has the oldest message first.

    def message(self, message: int) -> Message:
        return self._messages("id = ?", message)[0]

    def find_message(self, message: int) -> Message | None:
        return _first(self._messages("id = ?", message))

    def message_with_key(self, worker: str, key: str | None) -> Message | None:
        return _first(self._messages("worker = ? AND key = ?", worker, key))

    def message_after(self, worker: str, message: int) -> Message | None:
        return _first(self._messages("worker = ? AND id > ?", worker, message, limit=1))

    def next_message(self, worker: str) -> Message | None:
        """The oldest pending message that is not held."""
        where = "worker = ? AND state = 'pending' AND NOT held"
        return _first(self._messages(where, worker, limit=1))

    def pending_messages(self, worker: str, limit: int) -> list[Message]:
        return self._messages("worker = ? AND state = 'pending'", worker, limit=limit)

    def messages_of_turn(self, worker: str, turn: int) -> list[Message]:
        return self._messages("worker = ? AND turn = ?", worker, turn)

    def opening_message(self, worker: str, turn: int) -> Message:
        """The message that a turn answers."""
        return self._messages("worker = ? AND turn = ?", worker, turn, limit=1)[0]

    def message_count(self, worker: str, state: MessageState) -> int:
        return self._count("messages", "worker = ? AND state = ?", worker, state)

    def is_interrupted(self, worker: str, turn: int) -> bool:
        """Whether a pending message asks for this turn to be ended."""
        where = "worker = ? AND state = 'pending' AND interrupts = ?"
        return self._count("messages", where, worker, turn) > 0

    # Reading what workers have done.

    def turn(self, worker: str, number: int) -> Turn | None:
        rows = self.db.query(f"{TURNS} WHERE worker = ? AND number = ?", worker, number)
        return _first([Turn(*row) for row in rows])

    def turn_of(self, message: Message) -> Turn | None:
        if message.turn is None:
            return None
        return self.turn(message.worker, message.turn)

    def last_turn(self, worker: str) -> Turn | None:
        return self.turn(worker, self.turn_count(worker))

    def turn_count(self, worker: str) -> int:
        rows = self.db.query("SELECT coalesce(max(number), 0) FROM turns WHERE worker = ?", worker)
        return int(rows[0][0])

    def entries(self, worker: str, turn: int, after: int = 0, last: int = NO_LIMIT) -> list[Entry]:
        """The `last` events of a turn whose ids are above `after`, oldest first."""
        rows = self.db.query(
            "SELECT id, at, event FROM events WHERE worker = ? AND turn = ? AND id > ?"
            " ORDER BY id DESC LIMIT ?",
            worker,
            turn,
            after,
            last,
        )
        return [Entry(id, turn, at, _activity.decode(event)) for id, at, event in reversed(rows)]

    def events(self, worker: str, turn: int, start: int, count: int) -> list[Activity]:
        """`count` events of a turn, after its first `start`."""
        rows = self.db.query(
            "SELECT event FROM events WHERE worker = ? AND turn = ? ORDER BY id LIMIT ? OFFSET ?",
            worker,
            turn,
            count,
            start,
        )
        return [_activity.decode(event) for (event,) in rows]

    def events_before(self, worker: str, turn: int, moment: float) -> int:
        return self._count("events", "worker = ? AND turn = ? AND at < ?", worker, turn, moment)

    def event_count(self, worker: str, turn: int) -> int:
        return self._count("events", "worker = ? AND turn = ?", worker, turn)

    def files(self, worker: str, limit: int) -> list[str]:
        """The files that its agent said it changed, the latest first."""
        latest = "SELECT path FROM files WHERE worker = ? ORDER BY at DESC LIMIT ?"
        return [path for (path,) in self.db.query(latest, worker, limit)]

    def changes_after(self, number: int, limit: int) -> list[WorkerChange]:
        """What has happened to workers since the change with this number, oldest first."""
        rows = self.db.query(
            "SELECT number, at, worker, kind, detail FROM changes"
            " WHERE number > ? ORDER BY number LIMIT ?",
            number,
            limit,
        )
        return [WorkerChange(*row) for row in rows]

    def _workers(self, where: str = "1", *values: object) -> list[Worker]:
        rows = self.db.query(f"{WORKERS} WHERE {where} ORDER BY active_at DESC", *values)
        return [self._decode_worker(row) for row in rows]

    def _count(self, table: str, where: str, *values: object) -> int:
        return int(self.db.query(f"SELECT count(*) FROM {table} WHERE {where}", *values)[0][0])

    def _messages(self, where: str, *values: object, limit: int = NO_LIMIT) -> list[Message]:
        rows = self.db.query(f"{MESSAGES} WHERE {where} ORDER BY id LIMIT ?", *values, limit)
        return [_decode_message(row) for row in rows]

    def _update(self, worker: str, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        with self.db.write() as db:
            db.execute(
                f"UPDATE workers SET {assignments} WHERE id = ?", (*columns.values(), worker)
            )

    def _decode_worker(self, row: Any) -> Worker:
        *values, stored_pause, message_is_due, is_interrupted = row
        fields = dict(zip(COLUMNS, values, strict=True))
        fields["birth"] = births.decode(fields["birth"], self.directory(fields["id"]))
        fields["supervisor_id"] = fields.pop("run")
        fields["stopping"] = bool(fields["stopping"])
        if fields["conversation"]:
            fields["conversation"] = json.decode(fields["conversation"], type=Conversation)
        if not stored_pause:
            return Worker(**fields, pause=None, has_input=bool(message_is_due or fields["resume"]))
        pause = json.decode(stored_pause, type=Pause)
        # There is no daemon, so it takes a supervisor to wait until a usage limit lifts.
        return Worker(**fields, pause=pause, has_input=bool(is_interrupted or pause.until))


def _first(rows: Sequence[Row]) -> Row | None:
    if rows:
        return rows[0]
    return None


def _decode_message(row: Any) -> Message:
    id, worker, text, schema, steers, state, turn, at, held, owner = row
    if schema is not None:
        schema = json.decode(schema)
    return Message(id, worker, text, schema, bool(steers), state, turn, at, bool(held), owner)
