"""Verifying one delivery by itself. The settings are read once, as this begins."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.contract.exam import gate as exam
from keiyaku.contract.landing import late_landings
from keiyaku.contract.landing.steps import (
    ResultsByContract,
    context_for,
    groups_of,
    judged_by_hooks,
    merge,
    run_checks,
    set_back,
    verified,
)
from keiyaku.contract.proof.seek import seek
from keiyaku.contract.record import gates, kept_objects, queue_plan
from keiyaku.contract.record.entries import (
    Finding,
    Setback,
    Verified,
    Witness,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate, failure
from keiyaku.errors import KeiyakuError
from keiyaku.settings import Settings

_ANY_PROOF = Finding((Witness("test", ""),))


class _Pass(Struct, frozen=True):
    results: ResultsByContract
    finding: Finding


def verify_alone(repo: Repository, contract: Contract, cancelled: Callable[[], bool]) -> None:
    settings = repo.settings()
    tip = repo.tip_for(contract, fetch=True)
    if late_landings.settle_doubt(repo, contract, tip):
        return
    gates.refuse_verified_without_checks(contract.gates, contract.terms, settings)
    merged = merge(repo, settings, contract, tip)
    if isinstance(merged, Setback):
        set_back(repo, contract, merged)
        return
    with kept_objects.keeping(repo) as keep:
        context = context_for(repo, settings, [merged], cancelled, keep)
        stack_follows = _has_company(repo, settings, merged)
        stack_follows = stack_follows and _would_be_ready(repo, settings, contract, _ANY_PROOF)
        outcome = _verify(repo, context, merged, stack_follows=stack_follows)
        if (
            stack_follows
            and isinstance(outcome, _Pass)
            and not _would_be_ready(repo, settings, contract, outcome.finding)
        ):
            # Somebody will have to judge it, and must see its test changes.
            outcome = _verify(repo, context, merged, stack_follows=False)
        if isinstance(outcome, Setback):
            set_back(repo, contract, outcome)
            return
        passed = verified(repo, settings, merged, outcome.results[contract.id], outcome.finding)
        judged = judged_by_hooks(repo, context, merged, passed)
    if isinstance(judged, Setback):
        set_back(repo, contract, judged)
    else:
        repo.record(contract, judged)


def _verify(
    repo: Repository, context: CheckContext, member: Candidate, *, stack_follows: bool
) -> _Pass | Setback:
    contract = member.contract
    merged = replace(member.merged_tree, proof_follows=True, stack_follows=stack_follows)
    results = run_checks(repo, context, [member], merged)
    checks = tuple(results[contract.id])
    groups = groups_of(member, context.settings)
    setback = failure(contract, checks)
    if setback and setback.cause == "tests-changed":
        # The runs for proof are made now, so that none is left once the changes are accepted.
        with suppress(KeiyakuError):
            seek(repo, context, member, groups, checks)
    setback = setback or exam.judge(repo, context, member, results[contract.id])
    if setback:
        return setback
    finding = seek(repo, context, member, groups, checks)
    return _Pass(results, exam.with_proof(repo, context, member, finding))


def _has_company(repo: Repository, settings: Settings, member: Candidate) -> bool:
    """Whether it may share a stack. By itself, it is quicker to make all its runs at once."""
    contract = member.contract
    if member.lands_alone or settings.stack_size < 2:
        return False
    others = [c for c in repo.journal.live() if c.target == contract.target and c.id != contract.id]
    if any(other.race == contract.race for other in others):
        return False  # Its pass would stop its rivals.
    return bool(queue_plan.in_order(repo.line(others, settings)))


def _would_be_ready(
    repo: Repository, settings: Settings, contract: Contract, finding: Finding
) -> bool:
    """Whether it would go on to land with nobody's help, once its checks have passed."""
    passed = Verified("", "", gates.basis(contract, settings), (), proof=finding)
    (standing,) = repo.standings([replace(contract, verified=passed, setback=None)], settings)
    return standing.ready
