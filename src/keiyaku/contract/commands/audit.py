"""A delivery's rehearsal: what would land, and whether its checks pass. Only the runs are kept."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record import gates, kept_objects, proof
from keiyaku.contract.record.entries import CheckResult, Delivered, Setback, Verified
from keiyaku.contract.record.proof import Proof
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import concerns
from keiyaku.contract.worktree import ignored_work, snapshot
from keiyaku.evidence.concerns.model import Concern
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
    proof: Proof
    concerns: tuple[Concern, ...]


def audit(
    repo: Repository, contract: Contract, include_dirty: bool, diff: bool, progress: Progress
) -> Audit:
    # Every verb on contracts imports `Audit`, and only this one runs checks itself.
    from keiyaku.checks.context import CheckContext
    from keiyaku.contract.commands.deliver import with_words
    from keiyaku.contract.exam import gate as exam
    from keiyaku.contract.landing.steps import judged_by_hooks
    from keiyaku.contract.proof.seek import seek
    from keiyaku.contract.verify import verdict
    from keiyaku.contract.verify.candidate import candidate, failure

    repo.tip_for(contract, fetch=True)
    work = snapshot.take(repo, contract, store_large=include_dirty)
    settings = repo.settings()
    if not include_dirty and not snapshot.is_delivered(contract, work):
        snapshot.require_commits(work, "audit")
    found = concerns.find(repo.git, work.base, work.head, work.changes)
    delivery = Delivered(work.head, work.base, work.change, snapshot.tools(), concerns=found)
    delivery = with_words(repo, contract, work, delivery)
    # From here on it is the contract as it would be, had this work been delivered.
    contract = replace(contract, delivery=delivery, verified=None)
    results: list[CheckResult] = []
    by_hooks: Verified | Setback | None = None
    merged = candidate(repo, settings, contract, work.tip, work.head, work.base)
    if not work.paths:
        setback: Setback | None = Setback("empty", f"no file differs from {contract.target}")
    elif isinstance(merged, Setback):
        setback = merged
    else:
        scripts = gates.users_scripts(contract, settings)
        context = CheckContext(repo.world, settings, delivery.env, progress, users_scripts=scripts)
        target = contract.destination
        context = replace(context, branch=target.branch, remote=target.remote)
        wanted = gates.by_checkout(contract.terms, settings, merged.paths)
        with kept_objects.keeping(repo) as keep:
            keep(work.head)
            context = replace(context, keep=keep)
            tree = replace(merged.merged_tree, proof_follows=True)
            for group in verdict.run_all(repo, context, wanted, tree):
                results += group
            checks = tuple(results)
            setback = None
            if all(result.passed for result in results):
                setback = exam.judge(repo, context, merged, results)
            if not setback and all(result.passed for result in results):
                finding = seek(repo, context, merged, wanted, checks)
                finding = exam.with_proof(repo, context, merged, finding)
                passed = Verified(work.tip, merged.tree, "", tuple(results), proof=finding)
                contract = replace(contract, verified=passed)
                by_hooks = judged_by_hooks(repo, context, merged, passed)
        ignored = ignored_work.find(repo, contract, work.head).names
        setback = failure(contract, results, ignored=ignored) or setback
        if setback:
            # The hint points to the journal, which has no entry for an audit.
            setback = replace(setback, hint="")
        elif isinstance(by_hooks, Setback):
            setback = by_hooks
    shown = None
    if diff:
        shown = patch(repo.git, work.base, work.head)
    worktree = str(repo.worktree(contract).path)
    return Audit(
        id=contract.id,
        state=contract.state,
        worktree=worktree,
        paths=work.paths,
        checks=tuple(results),
        setback=setback,
        diff=shown,
        proof=proof.of(contract, settings),
        concerns=contract.concerns,
    )
