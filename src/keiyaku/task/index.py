"""An SQLite index over the task files, which makes lists quick. All SQL on tasks is here.

The files are the truth, so the index can be deleted at any time. Each use begins with a scan that
takes a stamp of every file from its change time, size and inode. Only a file whose stamp differs
from the stored one is read again.

The table `notes` holds these values:

- `stamps`: the stamp of each file at the last scan.
- `stale`: whether `waits_for`, `holds_up` and the next two notes must be derived again.
- `cycles`: some cycles of needs.
- `missing`: the ids that are needed and have no file.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct, json, msgpack

from keiyaku import graph
from keiyaku.errors import Fault, Refused
from keiyaku.system.db import Database
from keiyaku.system.locks import Lock
from keiyaku.system.text import read_file
from keiyaku.task import files
from keiyaku.task.model import CLOSED, Row, Task, TaskChange, Which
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
WANTED = "state IN ('open', 'in_progress')"
BEGINS = "substr(id, 1, length(?1)) = ?1"
CONDITIONS: dict[Which, str] = {
    "unfinished": UNFINISHED,
    "ready": READY,
    "blocked": f"{UNFINISHED} AND waits_for != '[]'",
    "closed": "state IN ('done', 'drop')",
    "all": "state IS NOT NULL",
}
UNSURE = 0  # The stamp of a file so new that another edit could get the same times.

# File times move in ticks: a few milliseconds, or on some file systems two seconds.
FINE_TICK_NS = 30_000_000
COARSE_TICK_NS = 2_100_000_000


class _Stored(Struct, frozen=True):
    """What the index held for a file before it changed."""

    state: str | None
    needs: str  # As JSON.
    fault: str | None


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
        """Bring the index up to date, and keep every other Keiyaku from writing tasks."""
        with Lock(self._world.state / "tasks.lock"):
            try:
                self._update()
            except Fault as fault:
                if fault.code != "database":
                    raise
                self._rebuild()
            yield
            self._derive()

    def refresh(self) -> None:
        """Bring the index up to date. The lock is taken only if something has changed."""
        with suppress(Fault):  # A damaged index is rebuilt under the lock.
            if self._matches(self._scan()) and not self._note("stale", False):
                return
        with self.exclusively():
            pass

    def enter(self, written: Iterable[tuple[Task, str]]) -> None:
        """Record tasks that were just written, with their texts, so that no scan parses them."""
        with self._db.write() as tx:
            missing = set(self._note("missing", []))
            for task, text in written:
                _put_task(tx, task, _checksum(text), missing)

    def best_first(self, which: Which, prefix: str, limit: int) -> list[Row]:
        return self._rows(_within_prefix(which), prefix, limit=limit)

    def total(self, which: Which, prefix: str) -> int:
        return self._count(_within_prefix(which), prefix)

    def row(self, id: str) -> Row | None:
        found = self._rows("id = ? AND state IS NOT NULL", id)
        if not found:
            return None
        return found[0]

    def has(self, id: str) -> bool:
        """Whether there is a file for the id, readable or not."""
        return bool(self._query("SELECT 1 FROM tasks WHERE id = ?", id))

    def ids(self) -> list[str]:
        return [id for (id,) in self._query("SELECT id FROM tasks")]

    def needs(self) -> dict[str, list[str]]:
        return self._edges("1")

    def unfinished_needs(self) -> dict[str, list[str]]:
        return self._edges(UNFINISHED)

    def parents(self) -> dict[str, str]:
        return dict(self._query("SELECT id, parent FROM tasks WHERE parent IS NOT NULL"))

    def parts(self, id: str) -> list[Row]:
        return self._rows("parent = ?", id)

    def wanted_parts(self, id: str) -> list[str]:
        """The tasks directly under `id` that are open or in progress."""
        sql = f"SELECT id FROM tasks WHERE {WANTED} AND parent = ?"
        return [part for (part,) in self._query(sql, id)]

    def parents_of_wanted(self) -> dict[str, str]:
        """The parent of each task that has one and is open or in progress."""
        return dict(self._query(f"SELECT id, parent FROM tasks WHERE {WANTED} AND parent NOT NULL"))

    def faults(self) -> list[str]:
        sql = "SELECT fault FROM tasks WHERE state IS NULL ORDER BY id"
        return [fault for (fault,) in self._query(sql)]

    def cycles(self) -> list[list[str]]:
        found: list[list[str]] = self._note("cycles", [])
        return found

    def changes(self, after: int, limit: int) -> list[TaskChange]:
        sql = "SELECT number, id, kind, state FROM changes WHERE number > ? ORDER BY 1 LIMIT ?"
        return [TaskChange(*row) for row in self._query(sql, after, limit)]

    def _query(self, sql: str, *values: object) -> list[Any]:
        return self._db.query(sql, *values)

    def _rows(self, where: str, *values: object, limit: int = -1) -> list[Row]:
        sql = f"SELECT {ROW} FROM tasks WHERE {where} ORDER BY {BEST_FIRST} LIMIT ?"
        objects = ",".join(text for (text,) in self._query(sql, *values, limit))
        return json.decode(f"[{objects}]", type=list[Row])

    def _count(self, where: str, *values: object) -> int:
        return int(self._query(f"SELECT count(*) FROM tasks WHERE {where}", *values)[0][0])

    def _edges(self, where: str) -> dict[str, list[str]]:
        sql = "SELECT json_group_object(id, json(needs)) FROM tasks WHERE needs != '[]'"
        return json.decode(self._query(f"{sql} AND {where}")[0][0], type=dict[str, list[str]])

    def _scan(self) -> dict[str, int]:
        """The stamp of each task file, by its name without `.md`.

        Most of a task command's time goes on this loop, so it calls no helper and makes no `Path`.
        """
        stamps: dict[str, int] = {}
        now = time.time_ns()
        recent = now - FINE_TICK_NS
        coarsely_recent = now - COARSE_TICK_NS
        name_start = len(str(self.directory)) + 1
        pending = [str(self.directory)]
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
                        # A time in whole seconds is the sign of a file system with coarse ticks.
                        coarse = changed > coarsely_recent and not changed % 10**9
                        stamp = hash((changed, status.st_size, status.st_ino))
                        if coarse or changed > recent:
                            stamp = UNSURE
                        stamps[entry.path[name_start:-3]] = stamp
                    elif entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        return stamps

    def _matches(self, stamps: dict[str, int]) -> bool:
        # The count finds a file that was removed before it was old enough to have a stamp.
        return stamps == self._note("stamps", {}) and len(stamps) == self._count("1")

    def _rebuild(self) -> None:
        for damaged in self._world.state.glob("tasks.sqlite*"):
            damaged.unlink()
        self._db = self._open()
        self._update()

    def _update(self) -> None:
        stamps = {name: stamp for name, stamp in self._scan().items() if name.isprintable()}
        if not self._matches(stamps):
            self._follow_files(stamps)
        self._derive()

    def _follow_files(self, stamps: dict[str, int]) -> None:
        """Read the files that have changed, and forget those that are gone."""
        known = self._note("stamps", {})
        missing = set(self._note("missing", []))
        with self._db.write() as tx:
            for name, _ in sorted(stamps.items() - known.items()):
                self._read(tx, name, missing)
            if known.keys() - stamps.keys() or self._count("1") != len(stamps):
                for id in self.ids():
                    if id.removeprefix("task/") not in stamps:
                        _remove(tx, id)
            sure = {name: stamp for name, stamp in stamps.items() if stamp != UNSURE}
            _set_note(tx, "stamps", sure)

    def _read(self, tx: sqlite3.Connection, name: str, missing: Collection[str]) -> None:
        id = f"task/{name}"
        path = self.directory / f"{name}.md"
        try:
            text = read_file(path)
            checksum = _checksum(text)
            if not self._query("SELECT 1 FROM tasks WHERE id = ? AND checksum = ?", id, checksum):
                _put_task(tx, files.parse(text, id, str(path)), checksum, missing)
        except Refused as refusal:
            _put_fault(tx, id, refusal.message, missing)

    def _derive(self) -> None:
        """Work out what each task waits for and holds up, if that may have changed."""
        if not self._note("stale", False):
            return
        states = dict(self._query("SELECT id, state FROM tasks"))
        waits: dict[str, list[str]] = {}
        for id, needs in self.unfinished_needs().items():
            waits[id] = [need for need in needs if states.get(need) not in CLOSED]
        counts = graph.waiting_counts(waits)

        sql = "SELECT id, waits_for, holds_up FROM tasks WHERE waits_for != '[]' OR holds_up"
        stored = {id: (waits_for, holds_up) for id, waits_for, holds_up in self._query(sql)}
        wanted = dict.fromkeys(stored, ("[]", 0))
        for id in waits.keys() | counts.keys():
            wanted[id] = (json.encode(waits.get(id, ())).decode(), counts.get(id, 0))
        differing = wanted.items() - stored.items()

        with self._db.write() as tx:
            sql = "UPDATE tasks SET waits_for = ?, holds_up = ? WHERE id = ?"
            tx.executemany(sql, [(*derived, id) for id, derived in differing])
            _set_note(tx, "cycles", graph.cycles(waits))
            _set_note(tx, "missing", list(counts.keys() - states.keys()))
            _set_note(tx, "stale", False)

    def _note(self, name: str, default: Any) -> Any:
        found = self._query("SELECT value FROM notes WHERE name = ?", name)
        if not found:
            return default
        return msgpack.decode(found[0][0])


def _within_prefix(which: Which) -> str:
    """A condition whose first value is the prefix of the ids."""
    return f"{CONDITIONS[which]} AND (?1 = 'task/' OR {BEGINS})"


def _put_task(tx: sqlite3.Connection, task: Task, checksum: int, missing: Collection[str]) -> None:
    old = _stored(tx, task.id)
    needs = json.encode(task.needs).decode()
    tx.execute("INSERT OR IGNORE INTO tasks (id) VALUES (?)", (task.id,))
    shown = (task.title, task.priority, task.parent, task.created_at, task.updated_at)
    tx.execute(
        "UPDATE tasks SET title = ?, priority = ?, parent = ?, created = ?, updated = ?, "
        "state = ?, needs = ?, fault = NULL, checksum = ? WHERE id = ?",
        (*shown, task.state, needs, checksum, task.id),
    )
    if _alters_waiting(old, task.state, needs) or task.id in missing:
        _set_note(tx, "stale", True)
    if old:
        _log_change(tx, task.id, "changed", task.state)
    else:
        _log_change(tx, task.id, "added", task.state)


def _put_fault(tx: sqlite3.Connection, id: str, fault: str, missing: Collection[str]) -> None:
    old = _stored(tx, id)
    if old and old.fault == fault:
        return
    tx.execute("INSERT OR IGNORE INTO tasks (id) VALUES (?)", (id,))
    tx.execute(
        "UPDATE tasks SET title = NULL, priority = NULL, parent = NULL, created = NULL, "
        "updated = NULL, state = NULL, needs = '[]', fault = ?, checksum = NULL WHERE id = ?",
        (fault, id),
    )
    if _alters_waiting(old, None, "[]") or id in missing:
        _set_note(tx, "stale", True)
    _log_change(tx, id, "unreadable", None)


def _remove(tx: sqlite3.Connection, id: str) -> None:
    old = _stored(tx, id)
    tx.execute("DELETE FROM tasks WHERE id = ?", (id,))
    if _alters_waiting(old, None, "[]"):
        _set_note(tx, "stale", True)
    _log_change(tx, id, "removed", None)


def _stored(tx: sqlite3.Connection, id: str) -> _Stored | None:
    found = tx.execute("SELECT state, needs, fault FROM tasks WHERE id = ?", (id,)).fetchone()
    if not found:
        return None
    return _Stored(*found)


def _alters_waiting(old: _Stored | None, state: str | None, needs: str) -> bool:
    """Who waits for whom depends only on the needs, and on which tasks are closed."""
    closed = state in CLOSED
    if old is None:
        return closed or needs != "[]"
    was_closed = old.state in CLOSED
    return closed != was_closed or needs != old.needs


def _log_change(tx: sqlite3.Connection, id: str, kind: str, state: str | None) -> None:
    # Changes are numbered by the clock, so that a reader's cursor outlives a rebuilt index.
    number = "max(?, (SELECT coalesce(max(number), 0) + 1 FROM changes))"
    microseconds = time.time_ns() // 1000
    tx.execute(f"INSERT INTO changes VALUES ({number}, ?, ?, ?)", (microseconds, id, kind, state))


def _set_note(tx: sqlite3.Connection, name: str, value: object) -> None:
    tx.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgpack.encode(value)))


def _checksum(text: str) -> int:
    import zlib  # A command that finds no file changed does not load it.

    data = text.encode()
    return zlib.crc32(data) << 31 ^ zlib.adler32(data)
