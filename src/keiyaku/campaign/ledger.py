"""The ledger: one SQLite file. Every write is idempotent or appends."""

import hashlib
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import json

from keiyaku.campaign.records import Trial
from keiyaku.campaign.schema import MIGRATIONS
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system.db import Database
from keiyaku.system.units import format_time

Status = Literal["passed", "passed_after_fix", "failed", "blocked"]
NOUNS = {"capabilities": "capability", "scenarios": "scenario", "test_items": "test"}
Row = dict[str, Any]


def now() -> str:
    return format_time(time.time())


def fingerprint(path: Path) -> str | None:
    """None for a file that is missing or empty."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Ledger:
    def __init__(self, path: Path, campaign: str) -> None:
        self.path, self.campaign = path, campaign
        self.db = Database(path, MIGRATIONS)
        if path.is_file():
            _insist_on_ours(path)

    def rows(self, table: str, where: str = "1", *values: object) -> list[Row]:
        key = "id" if table == "campaigns" else "campaign_id"
        names = [column[1] for column in self.db.query(f"PRAGMA table_info({table})")]
        found = self.db.query(
            f"SELECT * FROM {table} WHERE {key} = ? AND {where}", self.campaign, *values
        )
        return [dict(zip(names, row, strict=True)) for row in found]

    def header(self) -> Row:
        if found := self.rows("campaigns"):
            return found[0]
        hint = did_you_mean(
            self.campaign, [row[0] for row in self.db.query("SELECT id FROM campaigns")]
        )
        message = f"{self.path} has no campaign {self.campaign}"
        raise Refused("unknown-campaign", message, hint or "begin it with: keiyaku campaign init")

    def get(self, table: str, id: str) -> Row:
        if found := self.rows(table, "id = ?", id):
            return found[0]
        self.header()
        raise Refused(
            f"unknown-{NOUNS[table]}", f"campaign {self.campaign} has no {NOUNS[table]} {id}"
        )

    def init(self, objective: str, version: str | None) -> Row:
        with self.db.write() as tx:
            tx.execute(
                "INSERT OR IGNORE INTO campaigns (id, started_at) VALUES (?, ?)",
                (self.campaign, now()),
            )
            sql = """UPDATE campaigns SET objective = ?, updated_at = ?,
                agent_version = coalesce(?, agent_version) WHERE id = ?"""
            tx.execute(sql, (objective, now(), version, self.campaign))
        return self.header()

    def register(self, table: str, id: str, **fields: object) -> Row:
        """Make or change a row. What is not given stays as it is, and so does its status."""
        self.header()
        with self.db.write() as tx:
            for other, column in (("capabilities", "capability_id"), ("scenarios", "scenario_id")):
                if fields.get(column):
                    self.get(other, str(fields[column]))
            tx.execute(
                f"INSERT OR IGNORE INTO {table} (campaign_id, id) VALUES (?, ?)",
                (self.campaign, id),
            )
            return self.update(table, id, **fields)

    def update(self, table: str, id: str, **fields: object) -> Row:
        given = _columns(fields | {"updated_at": now()})
        with self.db.write() as tx:
            sql = f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in given)}"
            tx.execute(
                f"{sql} WHERE campaign_id = ? AND id = ?", (*given.values(), self.campaign, id)
            )
            return self.get(table, id)

    def append(self, table: str, test: str, **fields: object) -> Row:
        self.get("test_items", test)
        return self.rows(
            table,
            "id = ?",
            self.insert(table, fields | {"campaign_id": self.campaign, "test_id": test}),
        )[0]

    def insert(self, table: str, fields: Mapping[str, object], verb: str = "INSERT") -> int | None:
        given = _columns(fields)
        with self.db.write() as tx:
            sql = f"{verb} INTO {table} ({', '.join(given)}) VALUES ({', '.join('?' * len(given))})"
            return tx.execute(sql, tuple(given.values())).lastrowid

    def finish(self, id: str, status: str, summary: str, evidence: Sequence[Path]) -> Row:
        if status not in get_args(Status):
            raise Refused("bad-status", f"{status!r} is none of {', '.join(get_args(Status))}")
        test, hashes = (
            self.get("test_items", id),
            {str(path): fingerprint(path) for path in evidence},
        )
        if status.startswith("passed"):
            if lacking := [path for path, hash in hashes.items() if not hash]:
                raise Refused(
                    "no-evidence", f"this evidence is missing or empty: {', '.join(lacking)}"
                )
            if not hashes and not self._was_accepted(test):
                raise Refused(
                    "no-evidence",
                    f"{status} needs evidence",
                    "name files with --evidence, or use campaign run",
                )
        if status == "passed_after_fix" and not self.rows("fixes", "test_id = ?", id):
            raise Refused(
                "no-fix", f"{id} has no fix on record", "add it with: keiyaku campaign fix"
            )
        with self.db.write() as tx:
            tx.execute(
                "DELETE FROM evidence WHERE campaign_id = ? AND test_id = ?", (self.campaign, id)
            )
            for path, hash in hashes.items():
                self.insert(
                    "evidence",
                    {"campaign_id": self.campaign, "test_id": id, "path": path, "sha256": hash},
                )
            return self._conclude(test, status, summary, list(hashes))

    def record_trial(self, trial: Trial, evidence: str) -> None:
        """A trial that broke is no verdict, so it changes no status."""
        with self.db.write():
            self.insert(
                "trials",
                {
                    "campaign_id": self.campaign,
                    "id": trial.id,
                    "trial": json.encode(trial).decode(),
                },
                "REPLACE",
            )
            if trial.outcome != "broken":
                links = {
                    "capability_id": self.get("scenarios", trial.scenario)["capability_id"],
                    "scenario_id": trial.scenario,
                }
                facts = {"agent_version": trial.version, "session_id": trial.conversation}
                test = self.register(
                    "test_items",
                    trial.id,
                    title=f"{trial.worker} on {trial.scenario}",
                    **links,
                    **facts,
                )
                self._conclude(test, trial.outcome, trial.reason, [evidence])

    def trials(self) -> list[Trial]:
        return [json.decode(row["trial"], type=Trial) for row in self.rows("trials")]

    def keep(self, data: bytes) -> str:
        hash = hashlib.sha256(data).hexdigest()
        self.insert("contents", {"sha256": hash, "data": data}, "INSERT OR IGNORE")
        return hash

    def content(self, hash: str) -> bytes:
        return bytes(self.db.query("SELECT data FROM contents WHERE sha256 = ?", hash)[0][0])

    def _was_accepted(self, test: Row) -> bool:
        """By its own trial, or by one of its scenario's since it was started."""
        passes = (trial for trial in self.trials() if trial.outcome == "passed")
        since = test["started_at"] or test["updated_at"]
        return any(
            t.id == test["id"] or (t.scenario == test["scenario_id"] and t.at >= since)
            for t in passes
        )

    def _conclude(self, test: Row, status: str, summary: str, evidence: list[str]) -> Row:
        if test["capability_id"]:
            self.update(
                "capabilities", test["capability_id"], status=status, last_test_id=test["id"]
            )
        if test["scenario_id"]:
            self.update("scenarios", test["scenario_id"], status=status)
        ended = {"result_summary": summary, "evidence_json": evidence, "finished_at": now()}
        return self.update("test_items", test["id"], status=status, **ended)


def _columns(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value if isinstance(value, str | int | bytes) else json.encode(value).decode()
        for name, value in fields.items()
        if value is not None
    }


def _insist_on_ours(path: Path) -> None:
    """Before a migration could touch it."""
    sql = """SELECT user_version, count(name), sum(name = 'imports')
        FROM pragma_user_version LEFT JOIN sqlite_master"""
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            version, tables, ours = connection.execute(sql).fetchone()
    except sqlite3.DatabaseError as error:
        raise Refused("not-a-ledger", f"{path}: {error}") from error
    if (version or tables) and not ours:
        hint = f"for one of AgInTiFlow's: keiyaku campaign import {path} --db NEW"
        raise Refused("not-a-ledger", f"{path} is not a ledger of Keiyaku's", hint)
