"""SQLite files that many processes share, with numbered migrations."""

import atexit
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from keiyaku.errors import Fault
from keiyaku.system.locks import Lock

BUSY_SECONDS = 60


class _Connection(sqlite3.Connection):
    thread: int


_open: WeakValueDictionary[int, _Connection] = WeakValueDictionary()


@atexit.register  # The last to close a file folds its log back in, which keeps the log short.
def disconnect() -> bool:
    """Close this thread's idle connections, which reopen when needed. True if none is left."""
    for connection in [reference() for reference in _open.valuerefs()]:
        if (
            connection
            and connection.thread == threading.get_ident()
            and not connection.in_transaction
        ):
            del _open[id(connection)]
            connection.close()
    return not _open


class Database:
    """One file, with a connection for each thread. Script N of `migrations` makes version N.

    The first write creates the file. Until then, queries see empty tables.
    """

    def __init__(
        self,
        path: Path,
        migrations: Sequence[str],
        *,
        on_commit: Callable[[], None] = lambda: None,
        durable: bool = True,
    ) -> None:
        """One that is not `durable` may lose its last writes to a power cut."""
        self._on_commit, self._durable = on_commit, durable
        self.path = path
        self._migrations = migrations
        self._local = threading.local()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._faults():
            if self.path.exists():
                return self._connection().execute(sql, values).fetchall()
            with closing(sqlite3.connect(":memory:")) as empty:
                empty.executescript(";".join(self._migrations))
                return empty.execute(sql, values).fetchall()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction; inside another one, part of it. Never hold one across a subprocess."""
        with self._faults():
            connection = self._connection()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection
        self._on_commit()

    def _connection(self) -> sqlite3.Connection:
        connection: _Connection | None = getattr(self._local, "connection", None)
        if connection is None or id(connection) not in _open:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, factory=_Connection
            )
            connection.thread = threading.get_ident()
            _open[id(connection)] = connection
            if _version(connection) != len(self._migrations):
                with Lock(self.path.with_suffix(".migrating")):
                    self._migrate(connection)
            if not self._durable:
                connection.execute("PRAGMA synchronous = OFF")
            self._local.connection = connection
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        found, known = _version(connection), len(self._migrations)
        if found > known:
            raise Fault(
                "newer-format",
                f"{self.path} has format {found}, and this Keiyaku knows formats up to {known}",
                "upgrade Keiyaku",
            )
        if found == 0:
            os.chmod(self.path, 0o600)
            connection.execute("PRAGMA journal_mode = WAL")
        elif found < known:
            with closing(sqlite3.connect(self.path.with_suffix(f".v{found}.backup"))) as backup:
                connection.backup(backup)
        for version, script in enumerate(self._migrations[found:], found + 1):
            with connection:
                connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version};"
                )

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            hint = "`keiyaku doctor` says what is wrong, and how to mend it"
            raise Fault("database", f"{self.path}: {error}", hint) from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
