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
from keiyaku.campaign.scores import solved
from keiyaku.errors import Refused, Usage
from keiyaku.system.db import Database
from keiyaku.system.files import sha256_of
from keiyaku.system.text import first_few
from keiyaku.system.units import format_time

Status = Literal["passed", "passed_after_fix", "failed", "blocked"]
NOUNS = {"capabilities": "capability", "scenarios": "scenario", "test_items": "test"}
DEFINING = """
    user_prompt fixture hidden accept expected_outputs_json requires_json unchanged_json
    script_json timeout
""".split()
Row = dict[str, Any]


def now() -> str:
    return format_time(time.time())


def edition(scenario: Row) -> str:
    """It changes with anything that could change a trial's outcome."""
    return hashlib.sha256(json.encode([scenario[key] for key in DEFINING])).hexdigest()[:12]


def fingerprint(path: Path) -> str | None:
    """None for a file that is missing or empty."""
    return sha256_of(path) if path.is_file() and path.stat().st_size else None


class Ledger:
    def __init__(self, path: Path, campaign: str) -> None:
        self.path, self.campaign = path, _named(campaign)
        self.db = Database(path, MIGRATIONS)
        if path.is_file():
            _require_ours(path)

    def rows(self, table: str, where: str = "1", *values: object) -> list[Row]:
        key = "id" if table == "campaigns" else "campaign_id"
        names = [column[1] for column in self.db.query(f"PRAGMA table_info({table})")]
        sql = f"SELECT * FROM {table} WHERE {key} = ? AND {where}"
        found = self.db.query(sql, self.campaign, *values)
        return [dict(zip(names, row, strict=True)) for row in found]

    def header(self) -> Row:
        if found := self.rows("campaigns"):
            return found[0]
        known = [id for (id,) in self.db.query("SELECT id FROM campaigns")]
        hint = (
            f"choose with --campaign: {first_few(known)}"
            if known
            else "begin with: keiyaku campaign init"
        )
        raise Refused("unknown-campaign", f"{self.path} has no campaign {self.campaign}", hint)

    def get(self, table: str, id: str) -> Row:
        if found := self.rows(table, "id = ?", id):
            return found[0]
        self.header()
        noun = NOUNS[table]
        raise Refused(f"unknown-{noun}", f"campaign {self.campaign} has no {noun} {id}")

    def init(self, objective: str, version: str | None) -> Row:
        with self.db.write() as tx:
            self.insert("campaigns", {"id": self.campaign, "started_at": now()}, "INSERT OR IGNORE")
            sql = """UPDATE campaigns SET objective = ?, updated_at = ?,
                agent_version = coalesce(?, agent_version) WHERE id = ?"""
            tx.execute(sql, (objective, now(), version, self.campaign))
        return self.header()

    def register(self, table: str, id: str, **fields: object) -> Row:
        """Make or change a row. What is not given stays as it is, and so does its status."""
        self.header()
        with self.db.write():
            for other, column in (("capabilities", "capability_id"), ("scenarios", "scenario_id")):
                if fields.get(column):
                    self.get(other, str(fields[column]))
            self._add(table, "INSERT OR IGNORE", id=_named(id))
            return self.update(table, id, **fields)

    def update(self, table: str, id: str, **fields: object) -> Row:
        given = _columns(fields | {"updated_at": now()})
        assignments = ", ".join(f"{name} = ?" for name in given)
        with self.db.write() as tx:
            sql = f"UPDATE {table} SET {assignments} WHERE campaign_id = ? AND id = ?"
            tx.execute(sql, (*given.values(), self.campaign, id))
            return self.get(table, id)

    def append(self, table: str, test: str, **fields: object) -> Row:
        self.get("test_items", test)
        return self.rows(table, "id = ?", self._add(table, "INSERT", test_id=test, **fields))[0]

    def insert(self, table: str, fields: Mapping[str, object], verb: str = "INSERT") -> int | None:
        given = _columns(fields)
        with self.db.write() as tx:
            sql = f"{verb} INTO {table} ({', '.join(given)}) VALUES ({', '.join('?' * len(given))})"
            return tx.execute(sql, tuple(given.values())).lastrowid

    def finish(self, id: str, status: str, summary: str, evidence: Sequence[Path]) -> Row:
        if status not in get_args(Status):
            raise Refused("bad-status", f"{status!r} is none of {', '.join(get_args(Status))}")
        test = self.get("test_items", id)
        hashes = {str(path): fingerprint(path) for path in evidence}
        if status.startswith("passed"):
            self._require_evidence(test, hashes)
        if status == "passed_after_fix" and not self.rows("fixes", "test_id = ?", id):
            hint = "add it with: keiyaku campaign fix"
            raise Refused("no-fix", f"{id} has no fix on record", hint)
        with self.db.write() as tx:
            sql = "DELETE FROM evidence WHERE campaign_id = ? AND test_id = ?"
            tx.execute(sql, (self.campaign, id))
            for path, hash in hashes.items():
                self._add("evidence", "INSERT", test_id=id, path=path, sha256=hash)
            return self._conclude(test, status, summary, list(hashes))

    def record_trial(self, trial: Trial, evidence: str) -> None:
        with self.db.write():
            self._add("trials", "REPLACE", id=trial.id, trial=trial)
            if trial.outcome == "broken":  # That is no verdict, so it changes no status.
                return
            test = self.register(
                "test_items",
                trial.id,
                title=f"{trial.worker} on {trial.scenario}",
                capability_id=self.get("scenarios", trial.scenario)["capability_id"],
                scenario_id=trial.scenario,
                agent_version=trial.version,
                session_id=trial.conversation,
            )
            self._conclude(test, trial.outcome, trial.reason, [evidence])
            self._sum_up(trial, test["capability_id"])

    def trials(self, where: str = "1", *values: object) -> list[Trial]:
        return [
            json.decode(row["trial"], type=Trial) for row in self.rows("trials", where, *values)
        ]

    def keep(self, data: bytes) -> str:
        hash = hashlib.sha256(data).hexdigest()
        self.insert("contents", {"sha256": hash, "data": data}, "INSERT OR IGNORE")
        return hash

    def content(self, hash: str) -> bytes:
        return bytes(self.db.query("SELECT data FROM contents WHERE sha256 = ?", hash)[0][0])

    def _add(self, table: str, verb: str, **fields: object) -> int | None:
        return self.insert(table, fields | {"campaign_id": self.campaign}, verb)

    def _require_evidence(self, test: Row, hashes: Mapping[str, str | None]) -> None:
        if lacking := [path for path, hash in hashes.items() if not hash]:
            raise Refused("no-evidence", f"this evidence is missing or empty: {first_few(lacking)}")
        if not hashes and not self._was_accepted(test):
            hint = "name files with --evidence, or use campaign run"
            raise Refused("no-evidence", "a pass needs evidence", hint)

    def _was_accepted(self, test: Row) -> bool:
        """By its own trial, or by one of its scenario's since it was started."""
        passes = (trial for trial in self.trials() if trial.outcome == "passed")
        since = test["started_at"] or test["updated_at"]
        return any(
            t.id == test["id"] or (t.scenario == test["scenario_id"] and t.at >= since)
            for t in passes
        )

    def _sum_up(self, trial: Trial, capability: str) -> None:
        """Trials end in any order, so no single one decides a status."""
        alike = " AND ".join(
            f"json_extract(trial, '$.{key}') = ?" for key in ("scenario", "edition", "version")
        )
        peers = self.trials(alike, trial.scenario, trial.edition, trial.version)
        self.update("scenarios", trial.scenario, status="passed" if solved(peers) else "failed")
        if capability:
            failing = self.rows("scenarios", "capability_id = ? AND status = 'failed'", capability)
            self.update("capabilities", capability, status="failed" if failing else "passed")

    def _conclude(self, test: Row, status: str, summary: str, evidence: list[str]) -> Row:
        if test["capability_id"]:
            self.update(
                "capabilities", test["capability_id"], status=status, last_test_id=test["id"]
            )
        if test["scenario_id"]:
            self.update("scenarios", test["scenario_id"], status=status)
        ended = {"result_summary": summary, "evidence_json": evidence, "finished_at": now()}
        return self.update("test_items", test["id"], status=status, **ended)


def _named(id: str) -> str:
    if not id.strip():
        raise Usage("usage", "an id cannot be empty")
    return id


def _columns(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value if isinstance(value, str | int | bytes) else json.encode(value).decode()
        for name, value in fields.items()
        if value is not None
    }


def _require_ours(path: Path) -> None:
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
