"""Bringing in an AgInTiFlow ledger. Only a copy of it is ever opened."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keiyaku.campaign.ledger import Ledger, Row
from keiyaku.errors import Refused

TABLES = ("campaigns", "capabilities", "scenarios", "test_items", "events", "fixes")


class Imported(Struct, frozen=True):
    campaigns: list[str]
    new: dict[str, int]  # Rows, by table.
    differing: list[str] = []  # A row that is here already stays as it is.


def bring_in(ledger: Ledger, source: Path) -> Imported:
    tables = _read(source)
    owners = {row["id"]: row["campaign_id"] for row in tables["test_items"]}
    done = Imported([row["id"] for row in tables["campaigns"]], dict.fromkeys(TABLES, 0))
    with ledger.db.write() as tx:
        known = {hash for (hash,) in tx.execute("SELECT sha256 FROM imports")}
        for table, rows in tables.items():
            columns = {column[1] for column in tx.execute(f"PRAGMA table_info({table})")}
            for row in rows:
                row = {name.replace("aginti_", "agent_"): value for name, value in row.items()}
                if unknown := row.keys() - columns:
                    message = f"{source}: {table} has the unknown column {min(unknown)}"
                    raise Refused("not-a-ledger", message)
                if table in ("events", "fixes"):
                    row["campaign_id"] = owners.get(row["test_id"], "")
                    hash = hashlib.sha256(repr((table, sorted(row.items()))).encode()).hexdigest()
                    if hash in known:
                        continue
                    tx.execute("INSERT INTO imports VALUES (?, ?)", (hash, row["campaign_id"]))
                    del row["id"]
                before = tx.total_changes
                ledger.insert(table, row, "INSERT OR IGNORE")
                if tx.total_changes > before:
                    done.new[table] += 1
                elif not _holds(tx, table, row):
                    done.differing.append(row["id"])
    return done


def _holds(tx: sqlite3.Connection, table: str, row: Row) -> bool:
    given = {name: value for name, value in row.items() if value is not None}
    sql = f"SELECT 1 FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in given)}"
    return bool(tx.execute(sql, tuple(given.values())).fetchone())


def _read(source: Path) -> dict[str, list[Row]]:
    if not source.is_file():
        raise Refused("unreadable", f"{source} is not a file")
    with TemporaryDirectory() as place:
        for suffix in ("", "-wal"):  # Its latest rows may be only in the log.
            if Path(f"{source}{suffix}").exists():
                shutil.copyfile(f"{source}{suffix}", f"{place}/copy{suffix}")
        try:
            with closing(sqlite3.connect(f"{place}/copy")) as copy:
                copy.row_factory = sqlite3.Row
                return {
                    name: [*map(dict, copy.execute(f"SELECT * FROM {name} ORDER BY rowid"))]
                    for name in TABLES
                }
        except sqlite3.DatabaseError as error:
            raise Refused(
                "not-a-ledger", f"{source} is not an AgInTiFlow ledger: {error}"
            ) from error
