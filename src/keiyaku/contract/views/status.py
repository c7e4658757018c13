"""Contracts as callers see them."""

import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record import proof, queue_plan
from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import PROVEN, REVIEWED, VERIFIED, Gate, Standing, evaluate
from keiyaku.contract.record.proof import Proof
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import paths
from keiyaku.contract.terms.model import Arc
from keiyaku.contract.views import pull_request
from keiyaku.evidence.concerns.model import NEED_A_REVIEW, Concern
from keiyaku.git.commits import refs
from keiyaku.git.worktree import branch_of
from keiyaku.system.text import first_few


class Overlap(Struct, frozen=True):
    contract: str
    patterns: list[str]


class ContractView(Struct, frozen=True):
    id: str
    state: State
    title: str
    target: str
    worktree: str | None  # None once it has been removed.
    branch: str
    gates: tuple[Gate, ...]
    after: tuple[str, ...]
    waits_for: tuple[str, ...]  # Prerequisites that have not landed.
    queued: bool  # The queue is still at work on it.
    setback: Setback | None  # Why it did not land.
    checks: tuple[CheckResult, ...]
    commit: str | None  # What it landed as.
    task: str | None
    pull_request: str | None
    proposed: bool  # It waits for that to be merged.
    rescued: str | None  # The ref that holds work which did not land.
    arc: Arc | None
    updated: float
    place: int | None = None  # In its target's queue, from 1.
    queued_for: str | None = None  # What it waits for there.
    notes: tuple[str, ...] = ()
    confinement: str | None = None  # Said by what binds or runs checks.
    overlaps: tuple[Overlap, ...] = ()
    document: str | None = None
    concerns: tuple[Concern, ...] = ()
    proof: Proof = Proof("unproven")
    question: str = ""  # What its worker or examiner asked, while nobody has answered.
    held: str = ""  # Why its work can neither go on nor land as it is.
    next: str = ""  # The command that ends that question or that hold.
    retarget: str = ""  # How it can go on, if its target is gone.
    reverts: str | None = None  # The contract whose landing it undoes.
    reverted_by: str | None = None
    forge_wants: str = ""  # Failed CI and unanswered comments on its pull request.
    forge_doubt: str = ""  # How old our knowledge of that is, if the forge is out of reach.
    # What its workers have cost. Only `status`, `show` and `ls` look that up.
    cost_usd: float | None = None
    cost_estimated: bool = False


class Region(Struct, frozen=True):
    id: str
    state: State
    region: tuple[str, ...]
    protected: tuple[str, ...]
    overlaps: tuple[Overlap, ...]


def views(repo: Repository, contracts: Sequence[Contract]) -> list[ContractView]:
    settings = repo.settings()
    targets = {c.destination.ref for c in contracts if c.verified and not c.closed}
    # Most branches are a file, which shows that they exist without a call of git.
    packed_or_gone = {
        c.destination.ref
        for c in contracts
        if not c.closed and not os.path.isfile(repo.git_dir / c.destination.ref)
    }
    targets |= packed_or_gone
    tips = {}
    if targets:
        tips = refs(repo.git, *targets)
    states = repo.prerequisite_states(contracts)
    found = []
    for contract in contracts:
        standing = evaluate(contract, settings, states, tips.get(contract.destination.ref))
        view = _view(repo, contract, standing, states)
        if not contract.closed and contract.destination.ref in packed_or_gone - tips.keys():
            view = _stranded(repo, contract, view)
        found.append(replace(view, proof=proof.of(contract, settings)))
    if not any(view.queued and view.state == "delivered" for view in found):
        return found
    places = queue_plan.places(repo.line(repo.journal.live(), settings))
    return [_with_place(view, places.get(view.id)) for view in found]


def _stranded(repo: Repository, contract: Contract, view: ContractView) -> ContractView:
    gone = f"the branch {contract.target} does not exist"
    if view.setback and view.setback.reason == gone:
        return view
    hint = repo.retargeting(contract)
    return replace(view, retarget=hint, notes=(f"{gone}; {hint}", *view.notes))


def _with_place(view: ContractView, place: queue_plan.Place | None) -> ContractView:
    if not place:
        return view
    return replace(view, place=place.number, queued_for=place.waiting_for)


def _view(
    repo: Repository, contract: Contract, standing: Standing, states: dict[str, State]
) -> ContractView:
    setback = None
    if standing.set_back:
        setback = contract.setback
    checks: tuple[CheckResult, ...] = ()
    if contract.verified:
        checks = contract.verified.checks
    elif setback:
        checks = setback.checks
    worktree = None
    if not contract.cleaned or contract.cleaned.kept:
        worktree = str(repo.worktree(contract).path)
    reverts = None
    if contract.bound.reverts:
        reverts = contract.bound.reverts.contract
    reverted_by = None
    if contract.reverted:
        reverted_by = contract.reverted.contract
    return ContractView(
        id=contract.id,
        state=contract.state,
        title=contract.terms.title,
        target=contract.target,
        worktree=worktree,
        branch=branch_of(contract.slug).removeprefix("refs/heads/"),
        gates=standing.gates,
        after=contract.after,
        waits_for=standing.waits_for,
        queued=queue_plan.is_queued(contract, standing),
        setback=setback,
        checks=checks,
        commit=contract.landed.commit if contract.landed else None,
        task=contract.bound.task.id if contract.bound.task else None,
        pull_request=contract.pull_request,
        proposed=contract.proposed and not contract.closed,
        rescued=contract.rescued,
        arc=contract.arc,
        updated=contract.updated,
        notes=_notes(contract, standing, states) + pull_request.open_issue(repo, contract),
        concerns=contract.concerns,
        question=_question(contract),
        held=_held(contract, standing),
        next=_next(contract, standing),
        reverts=reverts,
        reverted_by=reverted_by,
        forge_wants=pull_request.wants(contract),
        forge_doubt=pull_request.doubt(repo, contract),
    )


def _question(contract: Contract) -> str:
    if contract.closed:
        return ""
    return contract.question


def _held(contract: Contract, standing: Standing) -> str:
    if contract.closed or (contract.state == "delivered" and contract.delivered_news is None):
        return ""
    return contract.task_stop or standing.held


def _next(contract: Contract, standing: Standing) -> str:
    held = _held(contract, standing)
    if held and contract.task_seen and contract.task_stop:
        return contract.task_seen.hint
    if _question(contract):
        return f"keiyaku answer {contract.id} TEXT"
    is_asked = contract.proposed and not contract.closed and contract.pull.untold
    if held or is_asked:
        return f"keiyaku run {contract.id}"
    return ""


def _notes(contract: Contract, standing: Standing, states: dict[str, State]) -> tuple[str, ...]:
    notes = []
    if contract.landed:
        notes.append(contract.landed.note)
    if contract.cleaned and contract.cleaned.kept:
        notes.append(f"the worktree stays: {contract.cleaned.kept}")
    notes += _ignored_work(contract)
    notes += [contract.left_open, contract.issue_note]
    for id in standing.waits_for:
        if states[id] == "abandoned" and not contract.closed:
            command = f"keiyaku amend {contract.id} --clear-after"
            notes.append(f"{id} was abandoned; stop waiting with: {command}")
    if contract.cleaned:
        notes.append(contract.cleaned.note)
    if contract.verified and contract.verified.strayed:
        notes.append(f"it changes paths outside its Region: {first_few(contract.verified.strayed)}")
    is_gated = any(gate.name in (VERIFIED, PROVEN) for gate in standing.gates)
    is_verified = any(gate.name == VERIFIED for gate in standing.gates)
    if is_verified and contract.verified and not contract.verified.checks:
        notes.append("no check ran: it touches none of their `paths`")
    if not contract.closed and not is_gated:
        if contract.terms.checks:
            notes.append("no check will run: `verified` is not among its gates")
        else:
            notes.append("no check will run: none applies")
    return tuple(note for note in notes if note)


def _ignored_work(contract: Contract) -> list[str]:
    cleaned = contract.cleaned
    notes = []
    if cleaned and cleaned.ignored:
        names = first_few(cleaned.ignored)
        notes.append(f"ignored by git, and saved on {cleaned.rescued}: {names}")
    if cleaned and cleaned.private:
        names = first_few(cleaned.private)
        notes.append(f"saved outside git, in {cleaned.private_directory}: {names}")
    if not cleaned and contract.delivery and contract.delivery.ignored:
        names = first_few(contract.delivery.ignored)
        notes.append(f"ignored by git, and so not delivered (`git add -f PATH` adds one): {names}")
    return notes


def situation(view: ContractView) -> str:
    if view.forge_doubt:
        return f"{_situation(view)} ({view.forge_doubt})"
    return _situation(view)


def _situation(view: ContractView) -> str:
    if view.question:
        return f"{view.state}, and waits for an answer"
    if view.held and not any(gate.status == "unsatisfied" for gate in view.gates):
        return f"{view.state}, but {view.held}"
    if view.setback:
        return view.setback.reason
    if view.reverted_by:
        return f"landed, and reverted by {view.reverted_by}"
    if view.state != "delivered":
        return view.state
    if view.queued:
        awaiting = view.queued_for or "its turn"
        return f"delivered, and number {view.place or 1} in the queue, waiting for {awaiting}"
    if view.proposed and view.forge_wants:
        return f"delivered, but on {view.pull_request}: {view.forge_wants}"
    if view.proposed:
        return f"delivered, and waits for {view.pull_request} to be merged"
    objected = [gate.name for gate in view.gates if gate.status == "unsatisfied"]
    if objected:
        return f"delivered, but {first_few(objected)} is unsatisfied"
    return f"delivered, and waits for {awaited(view)}"


def awaited(view: ContractView) -> str:
    """What a delivery that nobody has objected to waits for, and why if nobody chose a review."""
    names = []
    reasons = [str(concern) for concern in view.concerns if concern.kind in NEED_A_REVIEW]
    for gate in view.gates:
        if gate.name == VERIFIED or gate.status == "satisfied":
            continue
        if gate.name in (REVIEWED, PROVEN):
            names.append("review")
        else:
            names.append(gate.name)
        if gate.name == PROVEN and gate.detail:
            reasons.append(gate.detail.replace("unproven: ", "it is unproven: ", 1))
    words = first_few([*dict.fromkeys(names), *view.waits_for])
    if reasons and "review" in names:
        return f"{words}, since {reasons[0]}"
    return words


def overlaps(contract: Contract, others: Sequence[Contract]) -> tuple[Overlap, ...]:
    found = []
    for other in others:
        if other.id == contract.id or other.target != contract.target or other.closed:
            continue
        shared = paths.overlap(contract.terms.region, other.terms.region)
        if shared:
            found.append(Overlap(other.id, shared))
    return tuple(found)
