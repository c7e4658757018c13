"""The record of each test that has failed and then passed on the same code.

It begins with a test's first flake, so that a large and sound suite costs nothing. A failure that
stays is the code's fault, and does not count against the test.
"""

import time
from collections.abc import Iterable

from msgspec import Struct

from keiyaku.system.db import Database

MOST_TESTS = 1000


class FlakyTest(Struct, frozen=True):
    test: str
    flakes: int  # How many of its failures went away.
    runs: int  # Those failures, and the runs of a whole check that it has passed since the first.
    first_at: float
    last_at: float  # When it last flaked.


class FlakyTests:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, tests: Iterable[str]) -> None:
        """Count one flake for each time that a test is named. The longest quiet make room."""
        # A new record starts with the pass that showed the failure to be a flake.
        count = (
            "INSERT INTO flaky_tests VALUES (?1, 1, 1, ?2, ?2)"
            " ON CONFLICT (test) DO UPDATE SET flakes = flakes + 1, last_at = ?2"
        )
        trim = (
            "DELETE FROM flaky_tests WHERE test NOT IN"
            " (SELECT test FROM flaky_tests ORDER BY last_at DESC, flakes DESC LIMIT ?)"
        )
        now = time.time()
        with self._db.write() as tx:
            tx.executemany(count, [(test, now) for test in tests])
            tx.execute(trim, (MOST_TESTS,))

    def count_passes(self, passed: Iterable[str]) -> None:
        """Note one run's passes, for those tests that have a record."""
        recorded = {test for (test,) in self._db.query("SELECT test FROM flaky_tests")}
        rows = [(test,) for test in recorded.intersection(passed)]
        if rows:
            with self._db.write() as tx:
                tx.executemany("UPDATE flaky_tests SET passes = passes + 1 WHERE test = ?", rows)

    def since(self, moment: float) -> list[FlakyTest]:
        """The whole record of each test that has flaked since then, the worst first."""
        sql = (
            "SELECT test, flakes, flakes + passes, first_at, last_at FROM flaky_tests"
            " WHERE last_at >= ? ORDER BY flakes DESC, test"
        )
        return [FlakyTest(*row) for row in self._db.query(sql, moment)]
