"""SQLite files that many processes share, with numbered migrations."""

import atexit
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from keiyaku.errors import Fault
from keiyaku.system.locks import Lock

BUSY_SECONDS = 60
MOST_IDLE = 8
OLDEST_SQLITE = (3, 32)


class _Pool:
    """The connections of this process that nobody is using.

    A connection is borrowed for one query or one transaction. So the number of open files
    follows the work in progress, and not how many threads or `Database` objects there have been.
    """

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._idle: list[tuple[object, sqlite3.Connection]] = []
        self._borrowed = 0

    @contextmanager
    def borrow(
        self, key: Callable[[], object], connect: Callable[[], sqlite3.Connection]
    ) -> Iterator[sqlite3.Connection]:
        """`key` tells a file from one that has since replaced it. It is None if there is none."""
        wanted = key()
        connection = self._take(wanted)
        try:
            if connection is None:
                connection = connect()
                wanted = key()
            yield connection
        finally:
            self._give_back(wanted, connection)

    def close_idle(self) -> bool:
        with self._guard:
            while self._idle:
                self._idle.pop()[1].close()
            return self._borrowed == 0

    def _take(self, key: object) -> sqlite3.Connection | None:
        with self._guard:
            self._borrowed += 1
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == key:
                    return self._idle.pop(index)[1]
        return None

    def _give_back(self, key: object, connection: sqlite3.Connection | None) -> None:
        with self._guard:
            self._borrowed -= 1
            if connection is None:
                return
            # Its file is gone, or its rollback failed and only closing will end the transaction.
            if key is None or connection.in_transaction:
                connection.close()
                return
            self._idle.append((key, connection))
            if len(self._idle) > MOST_IDLE:
                self._idle.pop(0)[1].close()


_pool = _Pool()


@atexit.register  # The last to close a file folds its log back in, which keeps the log short.
def disconnect() -> bool:
    """Close the idle connections, which reopen when needed. Returns whether none is left open."""
    return _pool.close_idle()


@cache
def require_recent_sqlite() -> None:
    hint = "use a Python that is built with a newer SQLite"
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        oldest = ".".join(map(str, OLDEST_SQLITE))
        message = f"this Python has SQLite {sqlite3.sqlite_version}, and Keiyaku needs {oldest}"
        raise Fault("old-sqlite", message, hint)
    if sqlite3.sqlite_version_info >= (3, 38):  # Since then, JSON is built in.
        return
    with closing(sqlite3.connect(":memory:")) as empty:
        try:
            empty.execute("SELECT json('1')")
        except sqlite3.OperationalError as error:
            message = f"this Python's SQLite {sqlite3.sqlite_version} lacks the JSON functions"
            raise Fault("old-sqlite", message, hint) from error


class Database:
    """One file, safe to use from many threads. Script N of `migrations` makes version N.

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
        self.path = path
        self._migrations = migrations
        self._on_commit = on_commit
        self._durable = durable
        self._this_thread = threading.local()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._faults():
            if self._transaction:
                return self._transaction.execute(sql, values).fetchall()
            if self.path.exists():
                with self._borrow() as connection:
                    return connection.execute(sql, values).fetchall()
            with closing(sqlite3.connect(":memory:")) as empty:
                empty.executescript(";".join(self._migrations))
                return empty.execute(sql, values).fetchall()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction; inside another one, part of it. Never hold one across a subprocess."""
        if self._transaction:
            with self._faults():
                yield self._transaction
            return
        with self._faults(), self._borrow() as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._this_thread.transaction = connection
            try:
                with connection:
                    yield connection
            finally:
                self._this_thread.transaction = None
        self._on_commit()

    @property
    def _transaction(self) -> sqlite3.Connection | None:
        return getattr(self._this_thread, "transaction", None)

    @contextmanager
    def _borrow(self) -> Iterator[sqlite3.Connection]:
        with _pool.borrow(self._identity, self._connect) as connection:
            # Checked each time, since a newer Keiyaku may migrate the file while this one runs.
            if _version(connection) != len(self._migrations):
                with Lock(self.path.with_suffix(".migrating")):
                    self._migrate(connection)
            yield connection

    def _identity(self) -> object:
        try:
            return self.path, self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        if not self._durable:
            try:
                connection.execute("PRAGMA synchronous = OFF")
            except sqlite3.Error:
                connection.close()
                raise
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        found = _version(connection)
        known = len(self._migrations)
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
        require_recent_sqlite()
        try:
            yield
        except sqlite3.DatabaseError as error:
            hint = "`keiyaku doctor` says what is wrong, and how to mend it"
            raise Fault("database", f"{self.path}: {error}", hint) from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
