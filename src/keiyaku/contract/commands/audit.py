"""A delivery's rehearsal: what would land, and whether its checks pass. Only the runs are kept."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record import gates, kept_objects
from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import ignored_work, snapshot
from keiyaku.git.commits import patch
from keiyaku.system.progress import Progress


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
    from keiyaku.checks.context import CheckContext
    from keiyaku.contract.verify import verdict
    from keiyaku.contract.verify.candidate import candidate, failure

    repo.tip(contract.destination, fetch=True)
    work = snapshot.take(repo, contract)
    settings = repo.settings()
    if not include_dirty:
        snapshot.require_commits(work, "audit")
    results: list[CheckResult] = []
    merged = candidate(repo, settings, contract, work.tip, work.head, work.base)
    if not work.paths:
        setback: Setback | None = Setback("empty", f"no file differs from {contract.target}")
    elif isinstance(merged, Setback):
        setback = merged
    else:
        scripts = gates.users_scripts(contract, settings)
        tools = snapshot.tools()
        context = CheckContext(repo.world, settings, tools, progress, users_scripts=scripts)
        target = contract.destination
        context = replace(context, branch=target.branch, remote=target.remote)
        wanted = gates.by_checkout(contract.terms, settings, merged.paths)
        with kept_objects.keeping(repo) as keep:
            keep(work.head)
            context = replace(context, keep=keep)
            for group in verdict.run_all(repo, context, wanted, merged.merged_tree):
                results += group
        ignored = ignored_work.find(repo, contract, work.head).names
        setback = failure(contract, results, ignored=ignored)
        if setback:
            # The hint points to the journal, which has no entry for an audit.
            setback = replace(setback, hint="")
    shown = None
    if diff:
        shown = patch(repo.git, work.base, work.head)
    worktree = str(repo.worktree(contract).path)
    return Audit(contract.id, contract.state, worktree, work.paths, tuple(results), setback, shown)
