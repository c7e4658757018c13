"""Bringing in an AgInTiFlow ledger. Only a copy of it is ever opened."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from keiyaku.campaign.ledger import Ledger
from keiyaku.campaign.tables import Tables
from keiyaku.errors import Refused

TABLES = ("campaigns", "capabilities", "scenarios", "test_items", "events", "fixes")
NUMBERED_TABLES = ("events", "fixes")  # Their rows get new ids here.

_ForeignRow = dict[str, Any]  # Its columns are whatever the other file has.


class Imported(Struct, frozen=True):
    campaigns: list[str]
    new: dict[str, int]  # Rows, by table.
    differing: list[str] = []  # A row that is here already stays as it is.


def bring_in(ledger: Ledger, source: Path) -> Imported:
    """Add the rows of every campaign in `source`: all of them, or none."""
    foreign = _read(source)
    campaign_of_test = {row["id"]: row["campaign_id"] for row in foreign["test_items"]}
    new = dict.fromkeys(TABLES, 0)
    differing = []
    tables = Tables(ledger.path, ledger.campaign)
    with tables.db.write() as tx:
        imported_before = {hash for (hash,) in tx.execute("SELECT sha256 FROM imports")}
        for table, rows in foreign.items():
            _require_known_columns(tx, table, rows, source)
            for row in rows:
                if table in NUMBERED_TABLES:
                    # Its id will change, so only a hash can show that it came in before.
                    row["campaign_id"] = campaign_of_test.get(row["test_id"], "")
                    hash = _hash(table, row)
                    if hash in imported_before:
                        continue
                    tx.execute("INSERT INTO imports VALUES (?, ?)", (hash, row["campaign_id"]))
                    del row["id"]
                if tables.insert(table, row, "IGNORE") is not None:
                    new[table] += 1
                elif not _holds(tx, table, row):
                    differing.append(row["id"])
    return Imported([row["id"] for row in foreign["campaigns"]], new, differing)


def _require_known_columns(
    tx: sqlite3.Connection, table: str, rows: list[_ForeignRow], source: Path
) -> None:
    if not rows:
        return
    known = {column[1] for column in tx.execute(f"PRAGMA table_info({table})")}
    unknown = rows[0].keys() - known
    if unknown:
        raise Refused("not-a-ledger", f"{source}: {table} has the unknown column {min(unknown)}")


def _hash(table: str, row: _ForeignRow) -> str:
    return hashlib.sha256(repr((table, sorted(row.items()))).encode()).hexdigest()


def _holds(tx: sqlite3.Connection, table: str, row: _ForeignRow) -> bool:
    """Whether our table has a row with all the same values."""
    given = {name: value for name, value in row.items() if value is not None}
    same = " AND ".join(f"{name} = ?" for name in given)
    found = tx.execute(f"SELECT 1 FROM {table} WHERE {same}", tuple(given.values()))
    return found.fetchone() is not None


def _read(source: Path) -> dict[str, list[_ForeignRow]]:
    if not source.is_file():
        raise Refused("unreadable", f"{source} is not a file")
    with TemporaryDirectory() as place:
        for suffix in ("", "-wal"):  # Its latest rows may be only in the log.
            if Path(f"{source}{suffix}").exists():
                shutil.copyfile(f"{source}{suffix}", f"{place}/copy{suffix}")
        try:
            with closing(sqlite3.connect(f"{place}/copy")) as copy:
                return {table: _rows(copy, table) for table in TABLES}
        except sqlite3.DatabaseError as error:
            message = f"{source} is not an AgInTiFlow ledger: {error}"
            raise Refused("not-a-ledger", message) from error


def _rows(connection: sqlite3.Connection, table: str) -> list[_ForeignRow]:
    """The table's rows, under our names for its columns."""
    cursor = connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
    names = [column[0].replace("aginti_", "agent_") for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]
