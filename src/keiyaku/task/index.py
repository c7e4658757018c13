"""A disposable index over the task files. Each use begins with one look at every file's times."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import json, msgpack

from keiyaku import graph
from keiyaku.errors import Fault, Refused
from keiyaku.system.db import Database
from keiyaku.system.locks import Lock
from keiyaku.system.text import read_file
from keiyaku.task import files
from keiyaku.task.model import CLOSED, Row, Task, Which
from keiyaku.world import World

MIGRATIONS = [
    """
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, title TEXT, state TEXT, priority INTEGER, parent TEXT,
        needs TEXT NOT NULL DEFAULT '[]', created TEXT, updated TEXT,
        waits_for TEXT NOT NULL DEFAULT '[]', holds_up INTEGER NOT NULL DEFAULT 0,  -- Derived.
        fault TEXT,  -- With no state.
        checksum INTEGER
    );
    CREATE INDEX best_first ON tasks (state, waits_for, priority, holds_up DESC, created, id);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE changes (number INTEGER PRIMARY KEY, id TEXT, kind TEXT, state TEXT)
    """
]
ROW = """json_object(
    'id', id, 'title', title, 'state', state, 'priority', priority, 'parent', parent,
    'needs', json(needs), 'waits_for', json(waits_for), 'holds_up', holds_up,
    'created', created, 'updated', updated)"""
BEST_FIRST = "priority, holds_up DESC, created, id"
READY = "state = 'open' AND waits_for = '[]'"
UNFINISHED = "state IN ('open', 'in_progress', 'on_hold')"
BEGINS = "substr(id, 1, length(?1)) = ?1"
CONDITIONS: dict[Which, str] = {
    "unfinished": UNFINISHED,
    "ready": READY,
    "blocked": f"{UNFINISHED} AND waits_for != '[]'",
    "closed": "state IN ('done', 'drop')",
    "all": "state IS NOT NULL",
}
UNSURE = 0  # The stamp of a file so new that another edit could get the same times.


class Index:
    def __init__(self, world: World) -> None:
        self.directory = world.project / "tasks"
        self._world = world
        self._db = self._open()

    def _open(self) -> Database:
        path = self._world.state / "tasks.sqlite"
        return Database(path, MIGRATIONS, on_commit=self._world.announce, durable=False)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """With the index true, and no other Keiyaku writing tasks."""
        with Lock(self._world.state / "tasks.lock"):
            try:
                self._update()
            except Fault as fault:
                if fault.code != "database":
                    raise
                for damaged in self._world.state.glob("tasks.sqlite*"):
                    damaged.unlink()
                self._db = self._open()
                self._update()
            yield
            self._derive()

    def refresh(self) -> None:
        with suppress(Fault):
            if self._matches(self._scan()) and not self._note("stale", False):
                return
        with self.exclusively():
            pass

    def query(self, sql: str, *values: object) -> list[Any]:
        return self._db.query(sql, *values)

    def rows(self, where: str, *values: object, limit: int = -1) -> list[Row]:
        sql = f"SELECT {ROW} FROM tasks WHERE {where} ORDER BY {BEST_FIRST} LIMIT ?"
        rows = self.query(sql, *values, limit)
        return json.decode(f"[{','.join(row[0] for row in rows)}]", type=list[Row])

    def count(self, where: str, *values: object) -> int:
        return int(self.query(f"SELECT count(*) FROM tasks WHERE {where}", *values)[0][0])

    def edges(self, where: str = "1") -> dict[str, list[str]]:
        sql = "SELECT json_group_object(id, json(needs)) FROM tasks WHERE needs != '[]'"
        return json.decode(self.query(f"{sql} AND {where}")[0][0], type=dict[str, list[str]])

    def faults(self) -> list[str]:
        return [
            row[0] for row in self.query("SELECT fault FROM tasks WHERE state IS NULL ORDER BY id")
        ]

    def cycles(self) -> list[list[str]]:
        found: list[list[str]] = self._note("cycles", [])
        return found

    def enter(self, task: Task, text: str) -> None:
        """Note a file that we have just written, so that the next look need not parse it."""
        with self._db.write() as tx:
            self._put(tx, task.id, task, None, _checksum(text))

    def _scan(self) -> dict[str, int]:
        stamps: dict[str, int] = {}
        # File times move in ticks: a few milliseconds, or on some file systems two seconds.
        now = time.time_ns()
        recent, coarsely_recent = now - 30_000_000, now - 2_100_000_000
        pending, skip = [str(self.directory)], len(str(self.directory)) + 1
        for directory in pending:
            with suppress(FileNotFoundError), os.scandir(directory) as entries:
                for entry in entries:
                    name = entry.name
                    if name[0] == ".":
                        continue
                    if name[-3:] == ".md":
                        try:
                            status = entry.stat()
                        except OSError:
                            continue
                        changed = status.st_ctime_ns
                        coarse = changed > coarsely_recent and not changed % 10**9
                        stamp = hash((changed, status.st_size, status.st_ino))
                        if coarse or changed > recent:
                            stamp = UNSURE
                        stamps[entry.path[skip:-3]] = stamp
                    elif entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        return stamps

    def _matches(self, stamps: dict[str, int]) -> bool:
        """The count finds a file that went again before it was old enough for a stamp."""
        return stamps == self._note("stamps", {}) and len(stamps) == self.count("1")

    def _update(self) -> None:
        stamps, known = self._scan(), self._note("stamps", {})
        stamps = {name: stamp for name, stamp in stamps.items() if name.isprintable()}
        if self._matches(stamps):
            return self._derive()
        with self._db.write() as tx:
            for name, _ in sorted(stamps.items() - known.items()):
                self._read(tx, name)
            if known.keys() - stamps.keys() or self.count("1") != len(stamps):
                for (id,) in tx.execute("SELECT id FROM tasks").fetchall():
                    if id.removeprefix("task/") not in stamps:
                        self._put(tx, id, None, None, None)
            self._set_note(
                tx, "stamps", {n: stamp for n, stamp in stamps.items() if stamp != UNSURE}
            )
        return self._derive()

    def _read(self, tx: sqlite3.Connection, name: str) -> None:
        id, path = f"task/{name}", self.directory / f"{name}.md"
        try:
            text = read_file(path)
            checksum = _checksum(text)
            if not self.query("SELECT 1 FROM tasks WHERE id = ? AND checksum = ?", id, checksum):
                self._put(tx, id, files.parse(text, id, str(path)), None, checksum)
        except Refused as refusal:
            self._put(tx, id, None, refusal.message, None)

    def _put(
        self,
        tx: sqlite3.Connection,
        id: str,
        task: Task | None,
        fault: str | None,
        checksum: int | None,
    ) -> None:
        old = tx.execute("SELECT state, needs, fault FROM tasks WHERE id = ?", (id,)).fetchone()
        needs, state = json.encode(task.needs if task else ()).decode(), task and task.state
        if fault and old and old[2] == fault:
            return
        tx.execute("INSERT OR IGNORE INTO tasks (id) VALUES (?)", (id,))
        if task or fault:
            shown = task and (
                task.title,
                task.priority,
                task.parent,
                task.created_at,
                task.updated_at,
            )
            tx.execute(
                "UPDATE tasks SET title = ?, priority = ?, parent = ?, created = ?, updated = ?, "
                "state = ?, needs = ?, fault = ?, checksum = ? WHERE id = ?",
                (*(shown or [None] * 5), state, needs, fault, checksum, id),
            )
        else:
            tx.execute("DELETE FROM tasks WHERE id = ?", (id,))
        was = (old[0] in CLOSED, old[1]) if old else (False, "[]")
        if was != (state in CLOSED, needs) or (not old and id in self._note("missing", [])):
            self._set_note(tx, "stale", True)
        kind = ("changed" if old else "added") if task else "unreadable" if fault else "removed"
        # Numbered by the clock, so that a cursor outlives a rebuilt index.
        number = "max(?, (SELECT coalesce(max(number), 0) + 1 FROM changes))"
        tx.execute(
            f"INSERT INTO changes VALUES ({number}, ?, ?, ?)",
            (time.time_ns() // 1000, id, kind, state),
        )

    def _derive(self) -> None:
        if not self._note("stale", False):
            return
        states = dict(self.query("SELECT id, state FROM tasks"))
        edges = {
            id: [need for need in needs if states.get(need) not in CLOSED]
            for id, needs in self.edges(UNFINISHED).items()
        }
        counts = graph.waiting_counts(edges)
        wanted = {
            id: (json.encode(edges.get(id, ())).decode(), counts.get(id, 0))
            for id in {*edges, *counts}
        }
        sql = "SELECT id, waits_for, holds_up FROM tasks WHERE waits_for != '[]' OR holds_up"
        had = {id: (waits_for, holds_up) for id, waits_for, holds_up in self.query(sql)}
        moved = (dict.fromkeys(had, ("[]", 0)) | wanted).items() - had.items()
        with self._db.write() as tx:
            sql = "UPDATE tasks SET waits_for = ?, holds_up = ? WHERE id = ?"
            tx.executemany(sql, [(*derived, id) for id, derived in moved])
            self._set_note(tx, "cycles", graph.cycles(edges))
            self._set_note(tx, "missing", list(counts.keys() - states.keys()))
            self._set_note(tx, "stale", False)

    def _note(self, name: str, default: Any) -> Any:
        found = self.query("SELECT value FROM notes WHERE name = ?", name)
        return msgpack.decode(found[0][0]) if found else default

    def _set_note(self, tx: sqlite3.Connection, name: str, value: object) -> None:
        tx.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgpack.encode(value)))


def _checksum(text: str) -> int:
    import zlib

    data = text.encode()
    return zlib.crc32(data) << 31 ^ zlib.adler32(data)
