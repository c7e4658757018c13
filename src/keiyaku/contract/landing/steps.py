"""The steps that verifying one delivery and landing a stack have in common."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import (
    CheckResult,
    Finding,
    Setback,
    Verified,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import outside_region
from keiyaku.contract.verify import verdict
from keiyaku.contract.verify.candidate import Candidate, candidate
from keiyaku.git.config import may_have_commit_hooks
from keiyaku.sandbox import modes
from keiyaku.settings import Settings

ResultsByContract = dict[str, list[CheckResult]]


Keep = Callable[[str], None]


def set_back(repo: Repository, contract: Contract, setback: Setback) -> None:
    states = repo.journal.states(contract.after)
    before = tuple(id for id in contract.after if states[id] != "landed")
    repo.record(contract, replace(setback, before=before))


def merge(
    repo: Repository, settings: Settings, contract: Contract, parent: str
) -> Candidate | Setback:
    delivery = contract.delivery
    assert delivery
    winner = repo.journal.winner_of(contract.race)
    if winner not in (None, contract.id):
        return Setback("lost", f"its rival {winner} came first", f"keiyaku abandon {contract.id}")
    return candidate(repo, settings, contract, parent, delivery.head, delivery.base)


def context_for(
    repo: Repository,
    settings: Settings,
    stack: Sequence[Candidate],
    cancelled: Callable[[], bool],
    keep: Keep,
) -> CheckContext:
    def progress(line: str) -> None:
        if len(stack) > 1:
            line = f"in a stack of {len(stack)}, {line}"
        for member in stack:
            repo.watchers.say(member.contract.id, line)

    top = stack[-1].contract
    assert top.delivery
    return CheckContext(
        repo.world,
        settings,
        tools=top.delivery.env,
        progress=progress,
        cancelled=cancelled,
        users_scripts=gates.users_scripts(top, settings),
        branch=top.destination.branch,
        remote=top.destination.remote,
        keep=keep,
        runs_below=_verifying_runs(stack[:-1]),
    )


def run_checks(
    repo: Repository,
    context: CheckContext,
    stack: Sequence[Candidate],
    merged: verdict.MergedTree,
) -> ResultsByContract:
    """Run every member's checks on the top of the stack. A check that they share runs once."""
    wanted = {member.contract.id: groups_of(member, context.settings) for member in stack}

    def identity(group: Sequence[Check]) -> tuple[Check, ...]:
        return tuple(replace(check, name="") for check in group)

    distinct: dict[tuple[Check, ...], tuple[Check, ...]] = {}
    for groups in wanted.values():
        for group in groups:
            distinct[identity(group)] = group

    results = verdict.run_all(repo, context, list(distinct.values()), merged)
    results_of = dict(zip(distinct, results, strict=True))
    by_contract: ResultsByContract = {id: [] for id in wanted}
    for id, groups in wanted.items():
        for group in groups:
            for check, result in zip(group, results_of[identity(group)], strict=True):
                by_contract[id].append(replace(result, name=check.name))
    return by_contract


def groups_of(member: Candidate, settings: Settings) -> list[tuple[Check, ...]]:
    if not gates.gating_checks(member.contract, settings):
        return []
    return gates.by_checkout(member.contract.terms, settings, member.paths)


def _verifying_runs(members: Sequence[Candidate]) -> list[int]:
    numbers = []
    for member in members:
        if member.contract.verified:
            numbers += [result.run for result in member.contract.verified.checks]
    return numbers


def verified(
    repo: Repository,
    settings: Settings,
    member: Candidate,
    checks: Sequence[CheckResult],
    finding: Finding | None,
) -> Verified:
    contract = member.contract
    basis = gates.basis(contract, settings)
    strayed = tuple(outside_region(contract.terms, member.paths))
    unconfined = modes.mode(repo.world) != "confined"
    return Verified(member.parent, member.tree, basis, tuple(checks), strayed, unconfined, finding)


def judged_by_hooks(
    repo: Repository, context: CheckContext, member: Candidate, passed: Verified
) -> Verified | Setback:
    """What the user's commit hooks make of work that has `passed` its checks."""
    if not context.settings.hooks or not may_have_commit_hooks(repo.git, repo.world.require_git()):
        return passed
    from keiyaku.contract.landing import hooks  # A repository with none should not wait for it.

    return hooks.judge(repo, context, member, passed)


def record_pass(
    repo: Repository, settings: Settings, stack: Sequence[Candidate], results: ResultsByContract
) -> None:
    """Each member keeps its proof, and its hooks' verdict, from when it was verified alone."""
    for member in stack:
        contract = member.contract
        new = verified(repo, settings, member, results[contract.id], contract.finding)
        new = replace(new, tip=stack[0].parent, tree=stack[-1].tree)
        known = contract.verified
        if known and (known.tip, known.tree, known.basis) == (new.tip, new.tree, new.basis):
            continue
        if known:
            new = replace(new, subject=known.subject, hook_trailers=known.hook_trailers)
        repo.record(contract, new)
