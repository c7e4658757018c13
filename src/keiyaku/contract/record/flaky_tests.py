"""The record of each test that has failed and then passed on the same code."""

import time
from collections.abc import Iterable

from msgspec import Struct

from keiyaku.system.db import Database


class FlakyTest(Struct, frozen=True):
    test: str
    flakes: int  # How many of its failures went away.
    first_at: float
    last_at: float


class FlakyTests:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, tests: Iterable[str]) -> None:
        """Count one flake for each time that a test is named."""
        sql = (
            "INSERT INTO flaky_tests VALUES (?1, 1, ?2, ?2)"
            " ON CONFLICT (test) DO UPDATE SET flakes = flakes + 1, last_at = ?2"
        )
        now = time.time()
        with self._db.write() as tx:
            tx.executemany(sql, [(test, now) for test in tests])

    def since(self, moment: float) -> list[FlakyTest]:
        """Those that have flaked since then, the worst first."""
        sql = "SELECT * FROM flaky_tests WHERE last_at >= ? ORDER BY flakes DESC, test"
        return [FlakyTest(*row) for row in self._db.query(sql, moment)]
