"""What a campaign has covered, and its most important gaps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from keiyaku.campaign.ledger import Ledger, Row, fingerprint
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
    objective = ledger.header()["objective"]
    capabilities, scenarios = ledger.rows("capabilities"), ledger.rows("scenarios")
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    # A runnable scenario that names no capability stands for one.
    for row in capabilities + [s for s in scenarios if s["accept"] and not s["capability_id"]]:
        matrix[row["domain"]][row["status"]] += 1
    gaps = [gap for gap in _subjects(capabilities, scenarios) if "passed" not in gap.status]
    gaps.sort(key=lambda gap: (-gap.priority, gap.status == "untested", gap.kind, gap.id))
    counts = "SELECT status, count(*) FROM test_items WHERE campaign_id = ? GROUP BY 1"
    latest = ledger.rows("evidence", "1 ORDER BY rowid DESC LIMIT ?", EVIDENCE_CHECKED)
    changed = [
        f"{row['test_id']}: {row['path']}"
        for row in latest
        if (fingerprint(Path(row["path"])) or "") != row["sha256"]
    ]
    tests = dict(ledger.db.query(counts, ledger.campaign))
    by_domain = {domain: dict(statuses) for domain, statuses in sorted(matrix.items())}
    return Coverage(
        ledger.campaign, objective, by_domain, tests, gaps[:GAPS_SHOWN], len(gaps), changed
    )


def _subjects(capabilities: list[Row], scenarios: list[Row]) -> Iterator[Gap]:
    priorities = {}
    for row in capabilities:
        priorities[row["id"]] = row["priority"]
        yield Gap("capability", row["id"], row["status"], row["priority"], row["description"])
    for row in scenarios:
        priority = priorities.get(row["capability_id"], DEFAULT_PRIORITY)
        yield Gap("scenario", row["id"], row["status"], priority, one_line(row["user_prompt"]))
