"""Every worker of a World, in one SQLite file: the tables, and reading them."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json
from msgspec.structs import replace

from keiyaku.akuma.model.events import Activity, Conversation
from keiyaku.akuma.model.records import Birth, Entry, Message, Pause, Turn, Worker, WorkerChange
from keiyaku.system import bell
from keiyaku.system.db import Database
from keiyaku.system.files import write_atomically
from keiyaku.system.secrets import names_a_secret
from keiyaku.world import World

MIGRATIONS = [
    """
    CREATE TABLE workers (
        id TEXT PRIMARY KEY,
        alias TEXT UNIQUE,
        key TEXT UNIQUE,
        parent TEXT,
        birth BLOB NOT NULL,
        born_at REAL NOT NULL,
        active_at REAL NOT NULL,
        rest TEXT NOT NULL DEFAULT 'asleep',
        conversation BLOB,
        input_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL,
        budget_usd REAL,
        payer TEXT NOT NULL DEFAULT '',
        fork_point TEXT,
        pause BLOB,  -- for a limit or the budget; an open request pauses by being there
        resume TEXT,
        retries INTEGER NOT NULL DEFAULT 0,
        files_changed INTEGER NOT NULL DEFAULT 0,
        turn INTEGER,  -- the one in progress
        run TEXT,  -- cleared by its end record
        stopping INTEGER NOT NULL DEFAULT 0,
        pid INTEGER
    );
    CREATE INDEX workers_by_parent ON workers (parent);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        key TEXT,
        steers INTEGER NOT NULL,
        interrupts INTEGER,  -- the turn that was in progress, and never a later one
        state TEXT NOT NULL DEFAULT 'pending',
        held INTEGER NOT NULL DEFAULT 0,
        turn INTEGER,
        at REAL NOT NULL,
        host TEXT,
        schema BLOB,
        text TEXT NOT NULL,
        UNIQUE (worker, key)
    );
    CREATE INDEX messages_by_state ON messages (worker, state);
    CREATE INDEX messages_by_turn ON messages (worker, turn);
    CREATE INDEX messages_by_host ON messages (host) WHERE host IS NOT NULL;
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        run TEXT NOT NULL,  -- whose agent asked
        name TEXT NOT NULL,  -- what that agent calls it
        state TEXT NOT NULL DEFAULT 'open',  -- then approved or denied, then closed
        action TEXT NOT NULL
    );
    CREATE INDEX requests_by_state ON requests (worker, state);
    CREATE TABLE files (
        worker TEXT NOT NULL,
        path TEXT NOT NULL,
        at REAL NOT NULL,
        PRIMARY KEY (worker, path)
    );
    CREATE INDEX files_by_time ON files (worker, at);
    CREATE TABLE turns (
        worker TEXT NOT NULL,
        number INTEGER NOT NULL,
        started_at REAL NOT NULL,
        ended_at REAL,
        ending TEXT,
        failure TEXT,
        fork_point TEXT,
        text TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (worker, number)
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        turn INTEGER NOT NULL,
        at REAL NOT NULL,
        event BLOB NOT NULL
    );
    CREATE INDEX events_by_turn ON events (worker, turn);

    CREATE TABLE goals (  -- Each begins with the worker's first message after this one.
        worker TEXT NOT NULL, after INTEGER NOT NULL, requires BLOB NOT NULL,
        PRIMARY KEY (worker, after)
    );

    -- What `keiyaku events` tells of workers. It holds none of their words.
    CREATE TABLE changes (
        number INTEGER PRIMARY KEY, worker TEXT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL,
        at REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
    );
    CREATE TRIGGER called AFTER INSERT ON workers BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.id, 'called', ''); END;
    CREATE TRIGGER told AFTER INSERT ON messages BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'told', new.id); END;
    CREATE TRIGGER began AFTER INSERT ON turns BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.worker, 'turn-began', 'turn/' || new.number); END;
    CREATE TRIGGER ended AFTER UPDATE OF ending ON turns WHEN new.ending NOT NULL BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.worker, 'turn-ended', 'turn/' || new.number || ' ' || new.ending); END;
    CREATE TRIGGER fell AFTER UPDATE OF rest ON workers
    WHEN new.rest NOT IN (old.rest, 'asleep') BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.id, new.rest, ''); END;
    CREATE TRIGGER paused AFTER UPDATE OF pause ON workers WHEN new.pause IS NOT old.pause BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.id, iif(new.pause ISNULL, 'resumed', 'paused'), ''); END;
    CREATE TRIGGER asked AFTER INSERT ON requests WHEN new.state = 'open' BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'paused', 'permission'); END;
    CREATE TRIGGER answered AFTER UPDATE OF state ON requests WHEN old.state = 'open' BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'resumed', new.state); END
    """
]

COLUMNS = """id alias birth born_at active_at rest conversation input_tokens output_tokens cost_usd
    budget_usd payer fork_point resume retries files_changed turn run stopping pid""".split()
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
TREE = """id IN (
    WITH RECURSIVE tree (id) AS (
        VALUES (?) UNION SELECT workers.id FROM workers JOIN tree ON parent = tree.id)
    SELECT id FROM tree)"""
MESSAGES = "SELECT id, worker, text, schema, steers, state, turn, at, held, host FROM messages"
TURNS = "SELECT number, started_at, ended_at, ending, text, failure, fork_point FROM turns"
NO_LIMIT = -1
OWN_REPOSITORY = "."
ASIDE = "(in the file `keys`)"  # Stored in place of a key that an archetype spells out.

Row = TypeVar("Row")

_activity: json.Decoder[Activity] = json.Decoder(Activity)


class Store:
    def __init__(self, world: World) -> None:
        self.world = world
        self.db = Database(world.state / "akuma.sqlite", MIGRATIONS, on_commit=world.announce)

    def directory(self, worker: str) -> Path:
        """Where a worker's lock, bells and log are, and the scratch directory of each run."""
        return self.world.state / "akuma" / worker.rpartition("/")[2]

    def bell(self, worker: str | None = None) -> Path:
        """What rings on every change to `worker`; with no worker, on any change of a life."""
        return self.directory(worker) / "bell" if worker else self.world.state / "akuma" / "bell"

    def transaction(self) -> AbstractContextManager[object]:
        """Make several reads and writes one step. No other process can write meanwhile."""
        return self.db.write()

    @contextmanager
    def change(self, worker: str, *, life: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction, after which those who wait on `worker` are woken."""
        with self.db.write() as db:
            yield db
        bell.ring(self.bell(worker))
        if life:
            bell.ring(self.bell())

    def new_id(self, archetype: str) -> str:
        while True:
            digits = os.urandom(4).hex()
            if not self.db.query("SELECT 1 FROM workers WHERE id LIKE ?", f"%/{digits}"):
                return f"aku/{archetype}/{digits}"

    def add(self, worker: str, birth: Birth, alias: str | None, key: str | None) -> None:
        """Store a new worker, which takes `alias` from any that has it."""
        self.world.note_address()
        stored = self._without_keys(worker, birth)
        with self.db.write() as db:
            now = time.time()
            db.execute("UPDATE workers SET alias = NULL WHERE alias = ?", (alias,))
            db.execute(
                "INSERT INTO workers"
                " (id, alias, key, parent, birth, budget_usd, born_at, active_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (worker, alias, key, birth.parent, stored, birth.budget_usd, now, now),
            )

    def set(self, worker: str, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        with self.db.write() as db:
            db.execute(
                f"UPDATE workers SET {assignments} WHERE id = ?", (*columns.values(), worker)
            )

    def set_birth(self, worker: str, birth: Birth) -> None:
        self.set(worker, birth=self._without_keys(worker, birth))

    def lineage(self, worker: Worker) -> list[Worker]:
        """The worker, then the one that called it, and so on."""
        parent = worker.birth.parent
        return [worker, *(self.lineage(self.worker(parent)) if parent else ())]

    def of_note(self, contracts: Sequence[str]) -> list[Worker]:
        """Those that are not simply at rest, and those that work on one of these contracts."""
        where = """run NOT NULL OR turn NOT NULL OR rest NOT IN ('asleep', 'killed')
            OR id IN (SELECT worker FROM messages WHERE state = 'pending')
            OR json_extract(CAST(birth AS TEXT), '$.contract')
                IN (SELECT value FROM json_each(?))"""
        return self.workers(where, json.encode(contracts).decode())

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

    def all_workers(self) -> list[Worker]:
        """Every worker, the last active first."""
        return self.workers()

    def worker_with_key(self, key: str | None) -> Worker | None:
        """The worker that was called with this idempotency key."""
        return _first(self.workers("key = ?", key))

    def worker_named(self, name: str) -> Worker | None:
        """By id, by alias without its `@`, or by the eight digits that end an id."""
        found = self.workers("id = ? OR alias = ?", name, f"@{name}")
        if not found:
            found = self.workers("substr(id, -9) = ?", f"/{name}")
        return _first(found)

    def children(self, worker: str) -> list[Worker]:
        return self.workers("parent = ?", worker)

    def idle_since(self, moment: float) -> list[Worker]:
        """The workers that have no supervisor, and have done nothing since `moment`."""
        return self.workers("active_at < ? AND run IS NULL", moment)

    def any_supervised(self) -> bool:
        """Whether any worker has a supervisor. Inside a `transaction`, none can start."""
        return self.count("workers", "run IS NOT NULL") > 0

    def changes_after(self, number: int, limit: int) -> list[WorkerChange]:
        """What has happened to workers since the change with this number, oldest first."""
        rows = self.db.query(
            "SELECT number, at, worker, kind, detail FROM changes"
            " WHERE number > ? ORDER BY number LIMIT ?",
            number,
            limit,
        )
        return [WorkerChange(*row) for row in rows]

    def find_message(self, message: int) -> Message | None:
        return _first(self.messages("id = ?", message))

    def last_turn(self, worker: str) -> Turn | None:
        return self.turn(worker, self.turn_count(worker))

    def tree(self, worker: str) -> list[Worker]:
        """The worker and its descendants."""
        return self.workers(TREE, worker)

    def files(self, worker: str, limit: int) -> list[str]:
        """What its agent said it changed, the latest first."""
        latest = "SELECT path FROM files WHERE worker = ? ORDER BY at DESC LIMIT ?"
        return [path for (path,) in self.db.query(latest, worker, limit)]

    def worker(self, worker: str) -> Worker:
        return self.workers("id = ?", worker)[0]

    def workers(self, where: str = "1", *values: object) -> list[Worker]:
        rows = self.db.query(f"{WORKERS} WHERE {where} ORDER BY active_at DESC", *values)
        return list(map(self._worker, rows))

    def message(self, message: int) -> Message:
        return self.messages("id = ?", message)[0]

    def messages(self, where: str, *values: object, limit: int = NO_LIMIT) -> list[Message]:
        rows = self.db.query(f"{MESSAGES} WHERE {where} ORDER BY id LIMIT ?", *values, limit)
        return list(map(_message, rows))

    def count(self, table: str, where: str, *values: object) -> int:
        return int(self.db.query(f"SELECT count(*) FROM {table} WHERE {where}", *values)[0][0])

    def turn(self, worker: str, number: int) -> Turn | None:
        rows = self.db.query(f"{TURNS} WHERE worker = ? AND number = ?", worker, number)
        return Turn(*rows[0]) if rows else None

    def turn_count(self, worker: str) -> int:
        return self.db.query("SELECT max(number) FROM turns WHERE worker = ?", worker)[0][0] or 0

    def entries(self, worker: str, turn: int, after: int = 0, last: int = NO_LIMIT) -> list[Entry]:
        rows = self.db.query(
            "SELECT id, at, event FROM events WHERE worker = ? AND turn = ? AND id > ?"
            " ORDER BY id DESC LIMIT ?",
            *(worker, turn, after, last),
        )
        return [Entry(id, turn, at, _activity.decode(event)) for id, at, event in reversed(rows)]

    def _worker(self, row: Any) -> Worker:
        *values, due, interrupting = row
        fields = dict(zip([*COLUMNS, "pause"], values, strict=True))
        for name, kind in ("birth", Birth), ("conversation", Conversation), ("pause", Pause):
            fields[name] = fields[name] and json.decode(fields[name], type=kind)
        fields["birth"] = self._with_keys(fields["id"], fields["birth"])
        fields["stopping"] = bool(fields["stopping"])
        pause = fields["pause"]
        # With no daemon, it is a supervisor that waits for a limit to lift.
        wanted = (interrupting or pause.until) if pause else (due or fields["resume"])
        return Worker(**fields, has_input=bool(wanted))

    def _without_keys(self, worker: str, birth: Birth) -> bytes:
        """A database is backed up, and handed round with bug reports. Secrets stay out of it."""
        env, named = birth.archetype.env, birth.archetype.api_key_env
        keys = {name: env[name] for name in env if name == named or names_a_secret(name)}
        if keys:
            write_atomically(self.directory(worker) / "keys", json.encode(keys), 0o600)
        return json.encode(_with_env(birth, env | dict.fromkeys(keys, ASIDE)))

    def _with_keys(self, worker: str, birth: Birth) -> Birth:
        if ASIDE not in birth.archetype.env.values():
            return birth
        env = {name: value for name, value in birth.archetype.env.items() if value != ASIDE}
        with suppress(FileNotFoundError):
            env |= json.decode((self.directory(worker) / "keys").read_bytes())
        return _with_env(birth, env)


def _first(rows: Sequence[Row]) -> Row | None:
    if rows:
        return rows[0]
    return None


def _with_env(birth: Birth, env: dict[str, str]) -> Birth:
    return replace(birth, archetype=replace(birth.archetype, env=env))


def _message(row: Any) -> Message:
    id, worker, text, schema, steers, state, turn, at, held, host = row
    shape = json.decode(schema) if schema else None
    return Message(id, worker, text, shape, bool(steers), state, turn, at, bool(held), host)
