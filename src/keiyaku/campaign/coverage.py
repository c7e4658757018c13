"""What a campaign has covered, and its most important gaps."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Literal

from msgspec import Struct

from keiyaku.campaign.ledger import Ledger, fingerprint
from keiyaku.campaign.rows import Capability, Scenario
from keiyaku.system.text import one_line

GAPS_SHOWN = 10
EVIDENCE_CHECKED = 200
DEFAULT_PRIORITY = 50


class Gap(Struct, frozen=True):
    kind: Literal["capability", "scenario"]
    id: str
    status: str
    priority: int
    description: str


class Coverage(Struct, frozen=True):
    id: str
    objective: str
    matrix: dict[str, dict[str, int]]  # Capabilities, by domain and then by status.
    tests: dict[str, int]
    gaps: list[Gap]
    gaps_total: int
    changed_evidence: list[str]  # Among the latest files.


def survey(ledger: Ledger) -> Coverage:
    objective = ledger.header().objective
    capabilities = ledger.capabilities()
    scenarios = ledger.scenarios()
    gaps = _gaps(capabilities, scenarios)
    return Coverage(
        id=ledger.campaign,
        objective=objective,
        matrix=_matrix(capabilities, scenarios),
        tests=ledger.tests_by_status(),
        gaps=gaps[:GAPS_SHOWN],
        gaps_total=len(gaps),
        changed_evidence=_changed_evidence(ledger),
    )


def _matrix(capabilities: list[Capability], scenarios: list[Scenario]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for capability in capabilities:
        counts[capability.domain][capability.status] += 1
    for scenario in scenarios:
        # A runnable scenario that names no capability stands for one.
        if scenario.accept and not scenario.capability_id:
            counts[scenario.domain][scenario.status] += 1
    return {domain: dict(counts[domain]) for domain in sorted(counts)}


def _gaps(capabilities: list[Capability], scenarios: list[Scenario]) -> list[Gap]:
    """All that has not passed, by priority. What was tried comes before what is untested."""
    priorities = {capability.id: capability.priority for capability in capabilities}
    subjects = [
        Gap("capability", row.id, row.status, row.priority, row.description) for row in capabilities
    ]
    for row in scenarios:
        priority = priorities.get(row.capability_id, DEFAULT_PRIORITY)
        subjects.append(Gap("scenario", row.id, row.status, priority, one_line(row.user_prompt)))
    gaps = [gap for gap in subjects if "passed" not in gap.status]
    return sorted(gaps, key=lambda gap: (-gap.priority, gap.status == "untested", gap.kind, gap.id))


def _changed_evidence(ledger: Ledger) -> list[str]:
    changed = []
    for file in ledger.latest_evidence(EVIDENCE_CHECKED):
        if fingerprint(Path(file.path)) != file.sha256:
            changed.append(f"{file.test_id}: {file.path}")
    return changed
