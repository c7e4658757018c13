"""The queue's two jobs: verifying one delivery alone, and landing a stack of them.

A stack is several deliveries, each merged on top of the one before, that are checked together.
Each job reads the settings once, as it begins.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.exam import gate as exam
from keiyaku.contract.landing import data_in_stacks, late_landings
from keiyaku.contract.landing.bisection import passing_prefix
from keiyaku.contract.landing.land import land
from keiyaku.contract.proof.seek import seek
from keiyaku.contract.record import gates, kept_objects, queue_plan
from keiyaku.contract.record.entries import (
    CheckResult,
    Finding,
    Overtaken,
    Setback,
    Verified,
    Witness,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import outside_region
from keiyaku.contract.verify import verdict
from keiyaku.contract.verify.candidate import Candidate, candidate, failure
from keiyaku.errors import KeiyakuError
from keiyaku.git.commits import private_commit
from keiyaku.sandbox import modes
from keiyaku.settings import Settings
from keiyaku.system.text import counted, first_few

ResultsByContract = dict[str, list[CheckResult]]
Keep = Callable[[str], None]
_ANY_PROOF = Finding((Witness("test", ""),))


class _Pass(Struct, frozen=True):
    results: ResultsByContract
    finding: Finding


class _TargetMoved(Exception):
    pass


def verify_alone(repo: Repository, contract: Contract, cancelled: Callable[[], bool]) -> None:
    settings = repo.settings()
    tip = repo.tip(contract.destination, fetch=True)
    if late_landings.settle_doubt(repo, contract, tip):
        return
    gates.refuse_verified_without_checks(contract.gates, contract.terms, settings)
    merged = _merge(repo, settings, contract, tip)
    if isinstance(merged, Setback):
        set_back(repo, contract, merged)
        return
    with kept_objects.keeping(repo) as keep:
        context = _context(repo, settings, [merged], cancelled, keep)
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
    else:
        _record_pass(repo, settings, [merged], outcome.results, outcome.finding)


def _verify(
    repo: Repository, context: CheckContext, member: Candidate, *, stack_follows: bool
) -> _Pass | Setback:
    contract = member.contract
    merged = replace(member.merged_tree, proof_follows=True, stack_follows=stack_follows)
    results = _check(repo, context, [member], merged)
    checks = tuple(results[contract.id])
    groups = _groups(member, context.settings)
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


def land_stack(
    repo: Repository, members: Sequence[Contract], cancelled: Callable[[], bool]
) -> None:
    """Land as many as pass together. Whoever is left over is still in the queue."""
    settings = repo.settings()
    with kept_objects.keeping(repo) as keep:
        stack = build_stack(repo, settings, members)
        try:
            _land_stack(repo, settings, stack, cancelled, keep)
        except _TargetMoved:
            _record_lost_try(repo, stack)


def _record_lost_try(repo: Repository, stack: Sequence[Candidate]) -> None:
    for member in stack:
        contract = member.contract
        repo.record(contract, Overtaken(repo.tip(contract.destination)))
        tries = counted(contract.lost_tries + 1, "time")
        repo.watchers.say(contract.id, f"{contract.target} has moved {tries}; trying again")


def _require_unmoved(repo: Repository, bottom: Candidate, *, fetch: bool) -> None:
    if repo.tip(bottom.contract.destination, fetch=fetch) != bottom.parent:
        raise _TargetMoved


def _land_stack(
    repo: Repository,
    settings: Settings,
    stack: Sequence[Candidate],
    cancelled: Callable[[], bool],
    keep: Keep,
) -> None:
    for member in stack:
        keep(member.tree)
    results_by_size: dict[int, ResultsByContract] = {}

    def passes(size: int) -> bool:
        context = _context(repo, settings, stack[:size], cancelled, keep)
        merged = replace(stack[size - 1].merged_tree, target=stack[0].parent, seeks_proof=size == 1)
        if any(member.contract.lost_tries for member in stack):
            # On a target that keeps moving, a try that is lost anyway ends after one run.
            look = partial(_require_unmoved, repo, stack[0], fetch=True)
            merged = replace(merged, before_further_runs=look)
        results_by_size[size] = _check(repo, context, stack[:size], merged)
        return _all_passed(results_by_size[size])

    good = passing_prefix(len(stack), passes)
    while good > 1 and any(member.new_data for member in stack[:good]):
        context = _context(repo, settings, stack[:good], cancelled, keep)
        sound = data_in_stacks.sound_size(repo, context, stack[:good])
        if sound == good:
            break
        stack = stack[:sound]  # The rest are judged by these members' tests once they have landed.
        good = passing_prefix(sound, passes)
    passing = stack[:good]
    if passing:
        # A member with an exam has the stack to itself.
        context = _context(repo, settings, passing, cancelled, keep)
        top = passing[-1]
        setback = exam.judge(repo, context, top, results_by_size[good][top.contract.id])
        if setback:
            set_back(repo, top.contract, setback)
            return
        _record_pass(repo, settings, passing, results_by_size[good])
        if not land(repo, passing):
            if not top.contract.destination.pull_request:
                _require_unmoved(repo, stack[0], fetch=False)
            return
    if good < len(stack):
        below = [member.contract.id for member in passing]
        _blame(repo, stack[good].contract, results_by_size[good + 1], below)


def build_stack(
    repo: Repository, settings: Settings, members: Sequence[Contract]
) -> list[Candidate]:
    """Merge the members one on top of another, and leave out those that cannot join."""
    tip = repo.tip(members[0].destination, fetch=True)
    stack: list[Candidate] = []
    for contract in members:
        if any(member.contract.race == contract.race for member in stack):
            continue
        parent = tip
        if stack:
            parent = private_commit(repo.git, stack[-1].tree, [stack[-1].parent], "The stack")
        merged = _merge(repo, settings, contract, parent)
        if isinstance(merged, Setback):
            # Higher in the stack, it may conflict only with a member that will not land.
            if not stack:
                set_back(repo, contract, merged)
        elif not merged.lands_alone:
            stack.append(merged)
        elif not stack:
            return [merged]
    return stack


def set_back(repo: Repository, contract: Contract, setback: Setback) -> None:
    states = repo.journal.states(contract.after)
    before = tuple(id for id in contract.after if states[id] != "landed")
    repo.record(contract, replace(setback, before=before))


def _merge(
    repo: Repository, settings: Settings, contract: Contract, parent: str
) -> Candidate | Setback:
    delivery = contract.delivery
    assert delivery
    winner = repo.journal.winner_of(contract.race)
    if winner not in (None, contract.id):
        return Setback("lost", f"its rival {winner} came first", f"keiyaku abandon {contract.id}")
    return candidate(repo, settings, contract, parent, delivery.head, delivery.base)


def _context(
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


def _check(
    repo: Repository,
    context: CheckContext,
    stack: Sequence[Candidate],
    merged: verdict.MergedTree,
) -> ResultsByContract:
    """Run every member's checks on the top of the stack. A check that they share runs once."""
    wanted = {member.contract.id: _groups(member, context.settings) for member in stack}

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


def _groups(member: Candidate, settings: Settings) -> list[tuple[Check, ...]]:
    if not gates.gating_checks(member.contract, settings):
        return []
    return gates.by_checkout(member.contract.terms, settings, member.paths)


def _verifying_runs(members: Sequence[Candidate]) -> list[int]:
    numbers = []
    for member in members:
        if member.contract.verified:
            numbers += [result.run for result in member.contract.verified.checks]
    return numbers


def _all_passed(results: ResultsByContract) -> bool:
    for own in results.values():
        for result in own:
            if not result.passed:
                return False
    return True


def _record_pass(
    repo: Repository,
    settings: Settings,
    stack: Sequence[Candidate],
    results: ResultsByContract,
    finding: Finding | None = None,
) -> None:
    """Without a `finding`, each member keeps the one from when it was verified alone."""
    tip = stack[0].parent
    tree = stack[-1].tree
    unconfined = modes.mode(repo.world) != "confined"
    for member in stack:
        contract = member.contract
        basis = gates.basis(contract, settings)
        known = contract.verified
        if known and (known.tip, known.tree, known.basis) == (tip, tree, basis):
            continue
        strayed = tuple(outside_region(contract.terms, member.paths))
        checks = tuple(results[contract.id])
        proof = finding or contract.finding
        repo.record(contract, Verified(tip, tree, basis, checks, strayed, unconfined, proof))


def _blame(
    repo: Repository, culprit: Contract, results: ResultsByContract, below: list[str]
) -> None:
    """Set the culprit back for its own checks, or else for those that it broke below it."""
    context = f" once merged with {first_few(below) or culprit.target}, though it passed alone"
    if all(result.passed or result.lapses for result in results[culprit.id]):
        # What the target's tests say of added ones may have been left to the stack.
        context = context.removesuffix(", though it passed alone")
    others = []
    for id in below:
        for result in results[id]:
            if not result.passed:
                others.append(replace(_not_red(result), name=f"{result.name} of {id}"))
    # What the members below passed has landed with them, so it is not red on the target now.
    green: set[str] = set()
    for id in below:
        green.update(result.script for result in results[id])
    own = []
    for result in results[culprit.id]:
        if result.script in green:
            result = _not_red(result)
        own.append(result)
    setback = failure(culprit, own, context) or failure(culprit, own + others[:3], context)
    assert setback
    set_back(repo, culprit, setback)


def _not_red(result: CheckResult) -> CheckResult:
    return replace(result, red_target="", red_tests=())
