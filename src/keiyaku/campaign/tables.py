"""Rows in and out of the ledger's SQLite file. Only `ledger` and `importing` use this."""

import shlex
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import json
from msgspec.structs import astuple

from keiyaku.campaign.rows import CampaignRow, Changes, LedgerRow
from keiyaku.campaign.schema import MIGRATIONS
from keiyaku.errors import Refused
from keiyaku.system.db import BUSY_SECONDS, Database

Row = TypeVar("Row", bound=LedgerRow)
Columns = Mapping[str, object]  # A column whose value is None is not written.
OnConflict = Literal["ABORT", "IGNORE", "REPLACE"]


class Tables:
    """One file can hold many campaigns. All but `insert` keep to the rows of one."""

    def __init__(self, path: Path, campaign: str) -> None:
        self.db = Database(path, MIGRATIONS)
        self._campaign = campaign
        if path.is_file():
            _require_ours(path)

    def select(self, kind: type[Row], where: str = "1", *values: object) -> list[Row]:
        columns = ", ".join(kind.__struct_fields__)
        sql = f"SELECT {columns} FROM {kind.table} WHERE {_campaign_column(kind)} = ? AND {where}"
        return [kind(*row) for row in self.db.query(sql, self._campaign, *values)]

    def update(self, kind: type[LedgerRow], id: str, columns: Columns) -> None:
        given = _storable(columns)
        assignments = ", ".join(f"{name} = ?" for name in given)
        sql = f"UPDATE {kind.table} SET {assignments} WHERE {_campaign_column(kind)} = ? AND id = ?"
        with self.db.write() as tx:
            tx.execute(sql, (*given.values(), self._campaign, id))

    def add(self, table: str, columns: Columns, on_conflict: OnConflict = "ABORT") -> int | None:
        """Insert a row that belongs to this campaign."""
        return self.insert(table, {**columns, "campaign_id": self._campaign}, on_conflict)

    def insert(self, table: str, columns: Columns, on_conflict: OnConflict) -> int | None:
        """Returns the new row's number, or None if a conflict kept the row out."""
        given = _storable(columns)
        marks = ", ".join("?" for _ in given)
        sql = f"INSERT OR {on_conflict} INTO {table} ({', '.join(given)}) VALUES ({marks})"
        with self.db.write() as tx:
            cursor = tx.execute(sql, tuple(given.values()))
            if not cursor.rowcount:
                return None
            return cursor.lastrowid


def columns_of(changes: Changes) -> dict[str, object]:
    return dict(zip(changes.__struct_encode_fields__, astuple(changes), strict=True))


def _campaign_column(kind: type[LedgerRow]) -> str:
    if kind is CampaignRow:
        return "id"
    return "campaign_id"


def _storable(columns: Columns) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in columns.items():
        if isinstance(value, str | int | bytes):
            found[name] = value
        elif value is not None:
            found[name] = json.encode(value).decode()
    return found


def _require_ours(path: Path) -> None:
    """Refuse somebody else's database before a migration can change it."""
    sql = """SELECT user_version, count(name), sum(name = 'imports')
        FROM pragma_user_version LEFT JOIN sqlite_master"""
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection:
            version, tables, ours = connection.execute(sql).fetchone()
    except sqlite3.DatabaseError as error:
        raise Refused("not-a-ledger", f"{path}: {error}") from error
    if (version or tables) and not ours:
        quoted = shlex.quote(str(path))
        hint = f"for one of AgInTiFlow's: keiyaku campaign import {quoted} --db NEW"
        raise Refused("not-a-ledger", f"{path} is not a ledger of Keiyaku's", hint)
