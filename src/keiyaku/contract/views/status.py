"""Contracts as callers see them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record import queue_plan
from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import REVIEWED, VERIFIED, Gate, Standing, evaluate
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.store import Repository, branch_of
from keiyaku.contract.terms import paths
from keiyaku.contract.terms.model import Arc
from keiyaku.git.commits import refs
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


class Diff(Struct, frozen=True):
    diff: str
    digest: str


class Region(Struct, frozen=True):
    id: str
    state: State
    region: tuple[str, ...]
    protected: tuple[str, ...]
    overlaps: tuple[Overlap, ...]


def views(repo: Repository, contracts: Sequence[Contract]) -> list[ContractView]:
    targets = {c.aim.ref for c in contracts if c.verified and not c.closed}
    tips = refs(repo.git, *targets) if targets else {}
    states = repo.journal.states({id for contract in contracts for id in contract.after})
    settings = repo.settings()
    found = [
        _view(repo, c, evaluate(c, settings, states, tips.get(c.aim.ref)), states)
        for c in contracts
    ]
    if not any(view.queued and view.state == "delivered" for view in found):
        return found
    live = repo.journal.live()
    places = queue_plan.places(list(zip(live, repo.standings(live, repo.settings()), strict=True)))
    return [
        replace(view, place=at[0], queued_for=at[1]) if (at := places.get(view.id)) else view
        for view in found
    ]


def _view(
    repo: Repository, contract: Contract, standing: Standing, states: dict[str, State]
) -> ContractView:
    setback = contract.setback if standing.set_back else None
    checked = contract.verified or setback
    kept = contract.cleaned.kept if contract.cleaned else ""
    notes = [
        contract.landed.note if contract.landed else "",
        kept and f"the worktree stays: {kept}",
        contract.left_open,
    ]
    notes += [
        f"{id} was abandoned; stop waiting with: keiyaku amend {contract.id} --clear-after"
        for id in standing.waits_for
        if states[id] == "abandoned" and not contract.closed
    ]
    notes.append(contract.cleaned.note if contract.cleaned else "")
    if contract.verified and contract.verified.strayed:
        notes.append(f"it changes paths outside its Region: {first_few(contract.verified.strayed)}")
    if not contract.closed and VERIFIED not in (gate.name for gate in standing.gates):
        lack = "`verified` is not among its gates" if contract.terms.checks else "none applies"
        notes.append(f"no check will run: {lack}")
    return ContractView(
        id=contract.id,
        state=contract.state,
        title=contract.terms.title,
        target=contract.target,
        worktree=str(repo.worktree(contract).path) if kept or not contract.cleaned else None,
        branch=branch_of(contract.slug).removeprefix("refs/heads/"),
        gates=standing.gates,
        after=contract.after,
        waits_for=standing.waits_for,
        queued=queue_plan.is_queued(contract, standing),
        setback=setback,
        checks=checked.checks if checked else (),
        commit=contract.landed.commit if contract.landed else None,
        task=contract.bound.task.id if contract.bound.task else None,
        pull_request=contract.pull_request,
        proposed=contract.proposed and not contract.closed,
        rescued=contract.rescued,
        arc=contract.arc,
        updated=contract.updated,
        notes=tuple(filter(None, notes)),
    )


def situation(view: ContractView) -> str:
    if view.setback:
        return view.setback.reason
    if view.state != "delivered":
        return view.state
    if view.queued:
        awaiting = view.queued_for or "its turn"
        return f"delivered, and number {view.place or 1} in the queue, waiting for {awaiting}"
    if view.proposed:
        return f"delivered, and waits for {view.pull_request} to be merged"
    if objected := [g.name for g in view.gates if g.status == "unsatisfied"]:
        return f"delivered, but {first_few(objected)} is unsatisfied"
    gates = [g.name for g in view.gates if g.name != VERIFIED and g.status != "satisfied"]
    awaited = ["review" if name == REVIEWED else name for name in gates] + list(view.waits_for)
    return f"delivered, and waits for {first_few(awaited)}"


def overlaps(contract: Contract, others: Sequence[Contract]) -> tuple[Overlap, ...]:
    return tuple(
        Overlap(other.id, shared)
        for other in others
        if other.id != contract.id and other.target == contract.target and not other.closed
        if (shared := paths.overlap(contract.terms.region, other.terms.region))
    )
