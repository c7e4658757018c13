"""The stored runs of checks. They share the journal's database, but old ones may be removed."""

import time
import zlib
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from keiyaku.contract.record.entries import CheckRun
from keiyaku.system.db import Database


class CheckRuns:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, key: str, run: CheckRun, output: str) -> CheckRun:
        """Store a run under the digest of all that it depended on, and give it its number."""
        row = (key, time.time(), zlib.compress(msgspec.json.encode(run)), output)
        with self._db.write() as tx:
            sql = "INSERT INTO runs (subject, at, run, output) VALUES (?, ?, ?, ?)"
            return replace(run, number=tx.execute(sql, row).lastrowid)

    def latest(self, key: str) -> CheckRun | None:
        sql = "SELECT number, run FROM runs WHERE subject = ? ORDER BY number DESC LIMIT 1"
        return self._one(sql, key)

    def all_of(self, key: str) -> list[CheckRun]:
        rows = self._db.query("SELECT number, run FROM runs WHERE subject = ?", key)
        return [_decoded(*row) for row in rows]

    def get(self, number: int) -> CheckRun | None:
        return self._one("SELECT number, run FROM runs WHERE number = ?", number)

    def _one(self, sql: str, value: object) -> CheckRun | None:
        rows = self._db.query(sql, value)
        if not rows:
            return None
        return _decoded(*rows[0])

    def output(self, number: int) -> str:
        """All that a run printed, or nothing if the run has been removed."""
        rows = self._db.query("SELECT output FROM runs WHERE number = ?", number)
        return "".join(row[0] for row in rows)

    def sizes_before(self, moment: float) -> dict[int, int]:
        """The size of each older run, by its number."""
        sql = "SELECT number, length(run) + length(output) FROM runs WHERE at < ?"
        return dict(self._db.query(sql, moment))

    def forget(self, numbers: Iterable[int]) -> None:
        with self._db.write() as tx:
            tx.executemany("DELETE FROM runs WHERE number = ?", ((n,) for n in numbers))


def _decoded(number: int, compressed: bytes) -> CheckRun:
    run = msgspec.json.decode(zlib.decompress(compressed), type=CheckRun)
    return replace(run, number=number)
