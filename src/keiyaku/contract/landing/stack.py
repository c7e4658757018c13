"""Landing a stack: several deliveries, each merged on top of the one before, checked together.

The settings are read once, as this begins.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from keiyaku.contract.exam import gate as exam
from keiyaku.contract.landing import data_in_stacks
from keiyaku.contract.landing.bisection import passing_prefix
from keiyaku.contract.landing.land import land
from keiyaku.contract.landing.steps import (
    Keep,
    ResultsByContract,
    context_for,
    merge,
    record_pass,
    run_checks,
    set_back,
)
from keiyaku.contract.record import kept_objects
from keiyaku.contract.record.entries import (
    CheckResult,
    Overtaken,
    Setback,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate, failure
from keiyaku.git.commits import private_commit
from keiyaku.settings import Settings
from keiyaku.system.text import counted, first_few


class _TargetMoved(Exception):
    pass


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
    if repo.tip_for(bottom.contract, fetch=fetch) != bottom.parent:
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
        context = context_for(repo, settings, stack[:size], cancelled, keep)
        merged = replace(stack[size - 1].merged_tree, target=stack[0].parent, seeks_proof=size == 1)
        if any(member.contract.lost_tries for member in stack):
            # On a target that keeps moving, a try that is lost anyway ends after one run.
            look = partial(_require_unmoved, repo, stack[0], fetch=True)
            merged = replace(merged, before_further_runs=look)
        results_by_size[size] = run_checks(repo, context, stack[:size], merged)
        if not _all_passed(results_by_size[size]):
            return False
        return size == 1 or exam.pass_together(repo, context, stack[:size], results_by_size[size])

    good = passing_prefix(len(stack), passes)
    while good > 1 and any(member.new_data or member.contract.exam for member in stack[:good]):
        context = context_for(repo, settings, stack[:good], cancelled, keep)
        sound = data_in_stacks.sound_size(repo, context, stack[:good])
        if sound == good:
            break
        stack = stack[:sound]  # The rest are judged by these members' tests once they have landed.
        good = passing_prefix(sound, passes)
    passing = stack[:good]
    if good == 1:
        context = context_for(repo, settings, passing, cancelled, keep)
        only = passing[0]
        setback = exam.judge(repo, context, only, results_by_size[good][only.contract.id])
        if setback:
            set_back(repo, only.contract, setback)
            return
    if passing:
        record_pass(repo, settings, passing, results_by_size[good])
        if not land(repo, passing):
            if not stack[0].contract.destination.pull_request:
                _require_unmoved(repo, stack[0], fetch=False)
            return
    # One that failed only the stack's exams stays, and is the bottom of the next stack.
    if good < len(stack) and not _all_passed(results_by_size[good + 1]):
        below = [member.contract.id for member in passing]
        _blame(repo, stack[good].contract, results_by_size[good + 1], below)


def build_stack(
    repo: Repository, settings: Settings, members: Sequence[Contract]
) -> list[Candidate]:
    """Merge the members one on top of another, and leave out those that cannot join."""
    tip = repo.tip_for(members[0], fetch=True)
    stack: list[Candidate] = []
    for contract in members:
        if any(member.contract.race == contract.race for member in stack):
            continue
        parent = tip
        if stack:
            parent = private_commit(repo.git, stack[-1].tree, [stack[-1].parent], "The stack")
        merged = merge(repo, settings, contract, parent)
        if isinstance(merged, Setback):
            # Higher in the stack, it may conflict only with a member that will not land.
            if not stack:
                set_back(repo, contract, merged)
        elif not merged.lands_alone:
            stack.append(merged)
        elif not stack:
            return [merged]
    return stack


def _all_passed(results: ResultsByContract) -> bool:
    for own in results.values():
        for result in own:
            if not result.passed:
                return False
    return True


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
