"""Every worker of a World, in one SQLite file: the tables, and reading them."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import json

from keiyaku.akuma.events import Activity, Conversation
from keiyaku.akuma.records import Birth, Entry, Message, Turn, Worker
from keiyaku.system import bell
from keiyaku.system.db import Database
from keiyaku.world import World

MIGRATIONS = [
    """
    CREATE TABLE workers (
        id TEXT PRIMARY KEY,
        alias TEXT UNIQUE,
        key TEXT UNIQUE,
        birth BLOB NOT NULL,
        born_at REAL NOT NULL,
        active_at REAL NOT NULL,
        rest TEXT NOT NULL DEFAULT 'asleep',
        conversation BLOB,
        input_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL,
        turn INTEGER,  -- the one in progress
        run TEXT,  -- cleared by its end record
        stopping INTEGER NOT NULL DEFAULT 0,
        pid INTEGER
    );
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
        schema BLOB,
        text TEXT NOT NULL,
        UNIQUE (worker, key)
    );
    CREATE INDEX messages_by_state ON messages (worker, state);
    CREATE INDEX messages_by_turn ON messages (worker, turn);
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
    CREATE INDEX events_by_turn ON events (worker, turn)
    """
]

WORKERS = """
    SELECT id, alias, birth, born_at, active_at, rest, conversation, input_tokens, output_tokens,
        cost_usd, turn, run, stopping, pid, EXISTS (
            SELECT 1 FROM messages WHERE worker = workers.id AND state = 'pending' AND NOT held)
    FROM workers"""
MESSAGES = "SELECT id, worker, text, schema, steers, state, turn, at, held FROM messages"
TURNS = "SELECT number, started_at, ended_at, ending, text, failure, fork_point FROM turns"
NO_LIMIT = -1

_activity: json.Decoder[Activity] = json.Decoder(Activity)


class Store:
    def __init__(self, world: World) -> None:
        self.world = world
        self.db = Database(world.state / "akuma.sqlite", MIGRATIONS)

    def directory(self, worker: str) -> Path:
        """Where a worker's lock, bells and log are, and the scratch directory of each run."""
        return self.world.state / "akuma" / worker.rpartition("/")[2]

    def bell(self, worker: str | None = None) -> Path:
        """What rings on every change to `worker`; with no worker, on any change of a life."""
        return self.directory(worker) / "bell" if worker else self.world.state / "akuma" / "bell"

    @contextmanager
    def change(self, worker: str, *, life: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction, after which those who wait on `worker` are woken."""
        with self.db.write() as db:
            yield db
        bell.ring(self.bell(worker))
        if life:
            bell.ring(self.bell())

    def add(self, birth: Birth, alias: str | None, key: str | None) -> str:
        """Store a new worker, which takes `alias` from any that has it."""
        with self.db.write() as db:
            digits = os.urandom(4).hex()
            while self.db.query("SELECT 1 FROM workers WHERE id LIKE ?", f"%/{digits}"):
                digits = os.urandom(4).hex()
            worker, now = f"aku/{birth.archetype.name}/{digits}", time.time()
            db.execute("UPDATE workers SET alias = NULL WHERE alias = ?", (alias,))
            db.execute(
                "INSERT INTO workers (id, alias, key, birth, born_at, active_at)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (worker, alias, key, json.encode(birth), now, now),
            )
        return worker

    def worker(self, worker: str) -> Worker:
        return self.workers("id = ?", worker)[0]

    def workers(self, where: str = "1", *values: object) -> list[Worker]:
        rows = self.db.query(f"{WORKERS} WHERE {where} ORDER BY active_at DESC", *values)
        return list(map(_worker, rows))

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


def _worker(row: Any) -> Worker:
    id, alias, birth, born, active, rest, talk, read, written, cost, turn, run, stop, pid, due = row
    return Worker(
        id=id,
        alias=alias,
        birth=json.decode(birth, type=Birth),
        born_at=born,
        active_at=active,
        rest=rest,
        conversation=json.decode(talk, type=Conversation) if talk else None,
        input_tokens=read,
        output_tokens=written,
        cost_usd=cost,
        has_input=bool(due),
        turn=turn,
        run=run,
        stopping=bool(stop),
        pid=pid,
    )


def _message(row: Any) -> Message:
    id, worker, text, schema, steers, state, turn, at, held = row
    shape = json.decode(schema) if schema else None
    return Message(id, worker, text, shape, bool(steers), state, turn, at, bool(held))
