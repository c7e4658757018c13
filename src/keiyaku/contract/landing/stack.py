"""The queue's two jobs: verifying one delivery alone, and landing a stack of them."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.landing import swap
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import CheckResult, Setback, Verified
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import paths
from keiyaku.contract.verify import verdict
from keiyaku.contract.verify.candidate import Candidate, candidate, failure
from keiyaku.git.commits import private_commit
from keiyaku.settings import Settings
from keiyaku.system.text import first_few

Results = dict[str, list[CheckResult]]  # By contract.


def verify_alone(repo: Repository, contract: Contract, cancelled: Callable[[], bool]) -> None:
    settings, tip = repo.settings(), repo.tip(contract.aim, fetch=True)
    if swap.settle_doubt(repo, contract, tip):
        return None
    gates.require_check(contract.gates, contract.terms, settings)
    merged = _merge(repo, contract, tip)
    if isinstance(merged, Setback):
        return set_back(repo, contract, merged)
    results = _check(repo, settings, [merged], cancelled)
    if setback := failure(contract, results[contract.id]):
        return set_back(repo, contract, setback)
    return _record_pass(repo, settings, [merged], results)


def land_stack(
    repo: Repository, members: Sequence[Contract], cancelled: Callable[[], bool]
) -> None:
    """Land as many as pass together. Whoever is left over is still in the queue."""
    settings, tip = repo.settings(), repo.tip(members[0].aim, fetch=True)
    stack: list[Candidate] = []
    for contract in members:
        if any(member.contract.race == contract.race for member in stack):
            continue
        below = stack[-1] if stack else None
        parent = private_commit(repo.git, below.tree, [below.parent], "The stack") if below else tip
        merged = _merge(repo, contract, parent)
        if isinstance(merged, Setback):
            if not stack:  # Otherwise it may be at odds only with one that will not land.
                set_back(repo, contract, merged)
        elif not merged.lands_alone:
            stack.append(merged)
        elif not stack:
            stack = [merged]
            break

    # Bisect: the first `good` pass together, and the first `bad` do not.
    good, bad, size = 0, len(stack) + 1, len(stack)
    passed: Results = {}
    failed: Results = {}
    while good < size:
        results = _check(repo, settings, stack[:size], cancelled)
        if all(result.passed for own in results.values() for result in own):
            good, passed = size, results
        else:
            bad, failed = size, results
        size = (good + bad) // 2
    if good:
        _record_pass(repo, settings, stack[:good], passed)
        if not swap.land(repo, stack[:good]):
            return
    if failed:
        _blame(repo, stack[good].contract, failed, [member.contract.id for member in stack[:good]])


def set_back(repo: Repository, contract: Contract, setback: Setback) -> None:
    states = repo.journal.states(contract.after)
    before = tuple(id for id in contract.after if states[id] != "landed")
    repo.record(contract, replace(setback, before=before))


def _merge(repo: Repository, contract: Contract, parent: str) -> Candidate | Setback:
    assert contract.delivery
    if (winner := repo.journal.winner_of(contract.race)) not in (None, contract.id):
        return Setback("lost", f"its rival {winner} came first", f"keiyaku abandon {contract.id}")
    return candidate(repo, contract, parent, contract.delivery.head, contract.delivery.base)


def _check(
    repo: Repository, settings: Settings, stack: Sequence[Candidate], cancelled: Callable[[], bool]
) -> Results:
    """Every member's checks on the top of the stack. One that they share runs once."""
    top = stack[-1]
    own = {member.contract.id: gates.gating_checks(member.contract, settings) for member in stack}

    def shared(check: Check) -> Check:
        # Each member has shown alone what its tests prove.
        return replace(check, name="", proves=check.proves and len(stack) == 1)

    distinct = {
        shared(c): replace(shared(c), name=c.name) for wanted in own.values() for c in wanted
    }

    def progress(line: str) -> None:
        for id in own:
            repo.watchers.say(
                id, line if len(stack) == 1 else f"in a stack of {len(stack)}, {line}"
            )

    assert top.contract.delivery
    context = CheckContext(repo.world, settings, top.contract.delivery.env, progress, cancelled)
    results = verdict.run_all(
        repo, context, list(distinct.values()), replace(top.subject, target=stack[0].parent)
    )
    ran = dict(zip(distinct, results, strict=True))
    return {
        id: [replace(ran[shared(check)], name=check.name) for check in wanted]
        for id, wanted in own.items()
    }


def _record_pass(
    repo: Repository, settings: Settings, stack: Sequence[Candidate], results: Results
) -> None:
    for member in stack:
        contract = member.contract
        basis = gates.basis(contract, settings)
        strayed = tuple(paths.outside_region(contract.terms, member.paths))
        entry = Verified(
            stack[0].parent, stack[-1].tree, basis, tuple(results[contract.id]), strayed
        )
        known = contract.verified
        if not known or (known.tip, known.tree, known.basis) != (entry.tip, entry.tree, basis):
            repo.record(contract, entry)


def _blame(repo: Repository, culprit: Contract, results: Results, below: list[str]) -> None:
    context = f" once merged with {first_few(below) or culprit.target}, though it passed alone"
    others = [
        replace(result, name=f"{result.name} of {id}")
        for id in below
        for result in results[id]
        if not result.passed
    ]
    own = results[culprit.id]
    setback = failure(culprit, own, context) or failure(culprit, own + others[:3], context)
    assert setback
    set_back(repo, culprit, setback)
