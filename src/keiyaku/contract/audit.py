"""A delivery's rehearsal: what would land, and whether its checks pass. Only the runs are kept."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract import gates, offer
from keiyaku.contract.entries import CheckResult, Setback
from keiyaku.contract.repository import Progress, Repository
from keiyaku.contract.state import Contract, State
from keiyaku.git.commits import patch


class Audit(Struct, frozen=True):
    id: str
    state: State
    worktree: str
    paths: tuple[str, ...]
    checks: tuple[CheckResult, ...]
    setback: Setback | None  # What would stop it.
    diff: str | None


def audit(
    repo: Repository, contract: Contract, include_dirty: bool, diff: bool, progress: Progress
) -> Audit:
    # Every verb on contracts imports `Audit`, and only this one runs checks itself.
    from keiyaku.contract import checks
    from keiyaku.contract.bench import Bench
    from keiyaku.contract.verification import candidate, failure

    repo.tip(contract.aim, fetch=True)
    offered, settings = offer.take(repo, contract), repo.settings()
    if not include_dirty:
        offer.insist_on_commits(offered, "audit")
    results: list[CheckResult] = []
    merged = candidate(repo, contract, offered.tip, offered.head, offered.base)
    if not offered.paths:
        setback: Setback | None = Setback("empty", f"no file differs from {contract.target}")
    elif isinstance(merged, Setback):
        setback = merged
    else:
        bench = Bench(repo, settings, offer.tools(), progress)
        wanted = gates.all_checks(contract.terms, settings)
        results = checks.run_all(bench, wanted, merged.subject)
        setback = failure(contract, results)
        setback = setback and replace(setback, hint="")  # The journal has no entry to point to.
    shown = patch(repo.git, offered.base, offered.head) if diff else None
    worktree = str(repo.worktree(contract).path)
    return Audit(
        contract.id, contract.state, worktree, offered.paths, tuple(results), setback, shown
    )
