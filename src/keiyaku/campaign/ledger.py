"""The ledger: one SQLite file that holds all that a campaign has planned and found.

A write either appends, or can be repeated with no further effect.
"""

import hashlib
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import json

from keiyaku.campaign.records import Trial
from keiyaku.campaign.rows import (
    CampaignEvent,
    CampaignRow,
    CampaignTest,
    CampaignTestChanges,
    Capability,
    CapabilityChanges,
    Changes,
    EvidenceFile,
    Fix,
    NewFix,
    Scenario,
    ScenarioChanges,
)
from keiyaku.campaign.scores import solved
from keiyaku.campaign.tables import Columns, Row, Tables, columns_of
from keiyaku.errors import Refused, Usage
from keiyaku.system.files import sha256_of
from keiyaku.system.text import first_few
from keiyaku.system.units import format_time

FINAL_STATUSES = ("passed", "passed_after_fix", "failed", "blocked")


def now() -> str:
    return format_time(time.time())


def fingerprint(path: Path) -> str:
    """The file's hash, or an empty string for a file that is missing or empty."""
    if path.is_file() and path.stat().st_size:
        return sha256_of(path)
    return ""


class Ledger:
    def __init__(self, path: Path, campaign: str) -> None:
        _require_id(campaign)
        self.path = path
        self.campaign = campaign
        self._tables = Tables(path, campaign)
        self._db = self._tables.db

    @property
    def _options(self) -> str:
        """What a printed command needs to reach this campaign."""
        return shlex.join(["--db", str(self.path), "--campaign", self.campaign])

    def header(self) -> CampaignRow:
        """The campaign's own row. Refuses if the campaign has not been begun."""
        found = self._tables.select(CampaignRow)
        if found:
            return found[0]
        known = [id for (id,) in self._db.query("SELECT id FROM campaigns")]
        hint = f"begin with: keiyaku campaign init --objective TEXT {self._options}"
        if known:
            hint = f"choose with --campaign: {first_few(known)}"
        raise Refused("unknown-campaign", f"{self.path} has no campaign {self.campaign}", hint)

    def capabilities(self) -> list[Capability]:
        """By domain, and then by id."""
        return self._tables.select(Capability, "1 ORDER BY domain, id")

    def scenarios(self) -> list[Scenario]:
        return self._tables.select(Scenario)

    def scenario(self, id: str) -> Scenario:
        return self._get(Scenario, id)

    def trials(self) -> list[Trial]:
        return self._trials("1")

    def tests_by_status(self) -> dict[str, int]:
        sql = "SELECT status, count(*) FROM test_items WHERE campaign_id = ? GROUP BY 1"
        return dict(self._db.query(sql, self.campaign))

    def latest_evidence(self, limit: int) -> list[EvidenceFile]:
        return self._tables.select(EvidenceFile, "1 ORDER BY rowid DESC LIMIT ?", limit)

    def content(self, hash: str) -> bytes:
        return bytes(self._db.query("SELECT data FROM contents WHERE sha256 = ?", hash)[0][0])

    def exam(self, id: str) -> bytes | None:
        sql = "SELECT exam FROM exams WHERE campaign_id = ? AND id = ?"
        for (exam,) in self._db.query(sql, self.campaign, id):
            return bytes(exam)
        return None

    def record_exam(self, id: str, exam: bytes) -> None:
        self._tables.add("exams", {"id": id, "exam": exam}, "REPLACE")

    def keep(self, data: bytes) -> str:
        """Store the data, and return the hash by which `content` finds it."""
        hash = hashlib.sha256(data).hexdigest()
        self._tables.insert("contents", {"sha256": hash, "data": data}, "IGNORE")
        return hash

    def init(self, objective: str, version: str | None) -> CampaignRow:
        with self._db.write():
            self._tables.insert("campaigns", {"id": self.campaign, "started_at": now()}, "IGNORE")
            return self._update(
                CampaignRow, self.campaign, objective=objective, agent_version=version
            )

    def register_capability(self, id: str, changes: CapabilityChanges) -> Capability:
        return self._register(Capability, id, changes)

    def register_scenario(self, id: str, changes: ScenarioChanges) -> Scenario:
        if changes.capability_id:
            self._get(Capability, changes.capability_id)
        return self._register(Scenario, id, changes)

    def register_test(self, id: str, changes: CampaignTestChanges) -> CampaignTest:
        if changes.capability_id:
            self._get(Capability, changes.capability_id)
        if changes.scenario_id:
            self._get(Scenario, changes.scenario_id)
        return self._register(CampaignTest, id, changes)

    def start(
        self, id: str, *, session: str | None, tmux: str | None, version: str | None
    ) -> CampaignTest:
        """A test that is running already keeps the time at which it began."""
        test = self._get(CampaignTest, id)
        started_at = now()
        if test.status == "running":
            started_at = test.started_at
        return self._update(
            CampaignTest,
            id,
            status="running",
            started_at=started_at,
            finished_at="",
            session_id=session,
            tmux_session=tmux,
            agent_version=version or self.header().agent_version,
        )

    def add_event(self, test: str, kind: str, detail: str, evidence: str | None) -> CampaignEvent:
        columns = {"occurred_at": now(), "kind": kind, "detail": detail, "evidence_path": evidence}
        return self._append(CampaignEvent, test, columns)

    def add_fix(self, test: str, fix: NewFix) -> Fix:
        return self._append(Fix, test, columns_of(fix) | {"created_at": now()})

    def finish(self, id: str, status: str, summary: str, evidence: Sequence[Path]) -> CampaignTest:
        if status not in FINAL_STATUSES:
            raise Refused("bad-status", f"{status!r} is none of {', '.join(FINAL_STATUSES)}")
        test = self._get(CampaignTest, id)
        hashes = {str(path): fingerprint(path) for path in evidence}
        if status.startswith("passed"):
            self._require_evidence(test, hashes)
        if status == "passed_after_fix" and not self._tables.select(Fix, "test_id = ?", id):
            hint = (
                f"add it with: keiyaku campaign fix --id {shlex.quote(id)}"
                f" --repo REPO --summary TEXT {self._options}"
            )
            raise Refused("no-fix", f"{id} has no fix on record", hint)
        with self._db.write() as tx:
            sql = "DELETE FROM evidence WHERE campaign_id = ? AND test_id = ?"
            tx.execute(sql, (self.campaign, id))
            for path, hash in hashes.items():
                self._tables.add("evidence", {"test_id": id, "path": path, "sha256": hash})
            return self._conclude(test, status, summary, list(hashes))

    def record_trial(self, trial: Trial, evidence: str) -> None:
        """Store the trial. One that reached a verdict also becomes a finished test."""
        with self._db.write():
            self._tables.add("trials", {"id": trial.id, "trial": trial}, "REPLACE")
            if trial.outcome == "broken":  # That is no verdict, so it changes no status.
                return
            changes = CampaignTestChanges(
                title=f"{trial.worker} on {trial.scenario}",
                capability_id=self.scenario(trial.scenario).capability_id,
                scenario_id=trial.scenario,
                agent_version=trial.version,
                session_id=trial.conversation,
            )
            test = self.register_test(trial.id, changes)
            self._conclude(test, trial.outcome, trial.reason, [evidence])
            # Trials end in any order, so the last one must not decide a status alone.
            self._sum_up_scenario(trial)
            if test.capability_id:
                self._sum_up_capability(test.capability_id)

    def _get(self, kind: type[Row], id: str) -> Row:
        found = self._tables.select(kind, "id = ?", id)
        if found:
            return found[0]
        self.header()  # If the whole campaign is missing, that is the better thing to say.
        raise Refused(f"unknown-{kind.noun}", f"campaign {self.campaign} has no {kind.noun} {id}")

    def _trials(self, where: str, *values: object) -> list[Trial]:
        sql = f"SELECT trial FROM trials WHERE campaign_id = ? AND {where}"
        found = self._db.query(sql, self.campaign, *values)
        return [json.decode(text, type=Trial) for (text,) in found]

    def _register(self, kind: type[Row], id: str, changes: Changes) -> Row:
        """Make or change a row. What is not given stays as it is, and so does its status."""
        self.header()
        _require_id(id)
        with self._db.write():
            self._tables.add(kind.table, {"id": id}, "IGNORE")
            return self._update(kind, id, **columns_of(changes))

    def _update(self, kind: type[Row], id: str, **columns: object) -> Row:
        with self._db.write():
            self._tables.update(kind, id, columns | {"updated_at": now()})
            return self._get(kind, id)

    def _append(self, kind: type[Row], test: str, columns: Columns) -> Row:
        self._get(CampaignTest, test)
        number = self._tables.add(kind.table, {**columns, "test_id": test})
        return self._tables.select(kind, "id = ?", number)[0]

    def _require_evidence(self, test: CampaignTest, hashes: Mapping[str, str]) -> None:
        lacking = [path for path, hash in hashes.items() if not hash]
        if lacking:
            raise Refused("no-evidence", f"this evidence is missing or empty: {first_few(lacking)}")
        if not hashes and not self._was_accepted(test):
            hint = "name files with --evidence, or use campaign run"
            raise Refused("no-evidence", "a pass needs evidence", hint)

    def _was_accepted(self, test: CampaignTest) -> bool:
        """Whether the test's own trial passed, or a trial of its scenario has since it began."""
        since = test.started_at or test.updated_at
        for trial in self.trials():
            if trial.outcome != "passed":
                continue
            if trial.id == test.id or (trial.scenario == test.scenario_id and trial.at >= since):
                return True
        return False

    def _sum_up_scenario(self, trial: Trial) -> None:
        alike = """json_extract(trial, '$.scenario') = ? AND json_extract(trial, '$.edition') = ?
            AND json_extract(trial, '$.version') = ?"""
        if solved(self._trials(alike, trial.scenario, trial.edition, trial.version)):
            self._update(Scenario, trial.scenario, status="passed")
        else:
            self._update(Scenario, trial.scenario, status="failed")

    def _sum_up_capability(self, id: str) -> None:
        if self._tables.select(Scenario, "capability_id = ? AND status = 'failed'", id):
            self._update(Capability, id, status="failed")
        else:
            self._update(Capability, id, status="passed")

    def _conclude(
        self, test: CampaignTest, status: str, summary: str, evidence: list[str]
    ) -> CampaignTest:
        """End the test, and give its status to its capability and its scenario."""
        if test.capability_id:
            self._update(Capability, test.capability_id, status=status, last_test_id=test.id)
        if test.scenario_id:
            self._update(Scenario, test.scenario_id, status=status)
        return self._update(
            CampaignTest,
            test.id,
            status=status,
            result_summary=summary,
            evidence_json=evidence,
            finished_at=now(),
        )


def _require_id(id: str) -> None:
    if not id.strip():
        raise Usage("usage", "an id cannot be empty")
