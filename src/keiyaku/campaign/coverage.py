"""What a campaign has covered, and its most important gaps."""

from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct

from keiyaku.campaign.ledger import Ledger, fingerprint

GAPS_SHOWN = 10
EVIDENCE_CHECKED = 200


class Gap(Struct, frozen=True):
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
    objective, capabilities = ledger.header()["objective"], ledger.rows("capabilities")
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for row in capabilities:
        matrix[row["domain"]][row["status"]] += 1
    gaps = [
        Gap(r["id"], r["status"], r["priority"], r["description"])
        for r in capabilities
        if "passed" not in r["status"]
    ]
    gaps.sort(key=lambda gap: (-gap.priority, gap.status == "untested", gap.id))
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
