"""Reading each pillar for the board. One that cannot be read does not hide the others, and one
that has never been used is not even imported."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.board import model
from keiyaku.board.model import (
    GAVE_OUT,
    Board,
    Concern,
    Kind,
    Lane,
    TaskFacts,
    TaskLine,
    WorkerLine,
)
from keiyaku.contract.commands.heal import heal
from keiyaku.errors import KeiyakuError
from keiyaku.system.locks import is_held
from keiyaku.system.text import first_few
from keiyaku.world import World

if TYPE_CHECKING:
    from keiyaku.contract.record.state import Contract
    from keiyaku.contract.record.store import Repository
    from keiyaku.contract.views.status import ContractView

BYPASSES_SHOWN = 3


def survey(world: World, repo: World, limit: int, *, discreet: bool) -> Board:
    """A `discreet` board has none of the workers' own words."""
    unreadable: dict[str, list[str]] = {}
    lanes: list[Lane] = []
    bypasses: list[str] = []
    workers: list[WorkerLine] = []
    tasks = TaskFacts()

    @contextmanager
    def reading(pillar: str) -> Iterator[None]:
        try:
            yield
        except (KeiyakuError, OSError, ValueError) as error:
            unreadable.setdefault(pillar, []).append(str(error))

    if (repo.state / "contracts").exists():
        with reading("contracts"):
            lanes, bypasses = _contracts(repo)
    if (world.state / "akuma.sqlite").exists():
        with reading("workers"):
            workers = _workers(world, [lane.id for lane in lanes], discreet)
            if (repo.state / "contracts").exists() and "contracts" not in unreadable:
                workers = _without_settled(repo, workers)
    if (world.project / "tasks").exists():
        with reading("tasks"):
            tasks, faults = _tasks(world, lanes, limit)
            unreadable |= {"tasks": faults} if faults else {}
    composed = model.compose(lanes, workers, tasks, bypasses, unreadable, time.time(), limit)
    is_world = world.git_dir or world.project.exists()
    return replace(composed, world=str(world.root) if is_world else None)


def _contracts(world: World) -> tuple[list[Lane], list[str]]:
    from keiyaku import task_link
    from keiyaku.contract.views import bypasses
    from keiyaku.contract.views.status import situation, views

    repo = task_link.repository(world)
    heal(repo)
    live = {contract.id: contract for contract in repo.journal.live() if not contract.closed}
    lanes = [
        Lane(
            id=view.id,
            state=view.state,
            title=view.title,
            situation=situation(view),
            gates={gate.name: gate.status for gate in view.gates},
            task=view.task,
            waits_for=view.waits_for,
            concern=_concern(live[view.id], view, live) or _stopped(repo, live[view.id], view),
        )
        for view in views(repo, list(live.values()))
    ]
    by_hand = bypasses.recent(repo)
    lines = [f"{c.target}: {c.commit[:7]} {c.subject}" for c in by_hand[:BYPASSES_SHOWN]]
    if more := len(by_hand) - len(lines):
        lines.append(f"and {more} more")
    return lanes, lines


def _concern(contract: "Contract", view: "ContractView", live: Collection[str]) -> Concern | None:
    concern, id = partial(Concern, view.id), view.id
    if setback := view.setback:
        kind: Kind = "conflicted" if setback.cause == "conflict" else "failed"
        return concern(kind, setback.reason, setback.hint.rpartition("\n")[2])
    if abandoned := [other for other in view.waits_for if other not in live]:
        what = f"it waits for {first_few(abandoned)}, which will never land"
        return concern("failed", what, f"keiyaku amend {id} --clear-after")
    ended = contract.last_run
    if ended and ended.outcome in ("blocked", "failed") and ended.at == contract.updated:
        return concern("failed", f"its run {ended.outcome}: {ended.reason}", f"keiyaku run {id}")
    if view.state != "delivered" or view.queued:
        return None
    if view.proposed:
        return concern("review", f"{view.pull_request} is open", "once merged: keiyaku reconcile")
    for gate in (g for g in view.gates if g.name != "verified" and g.status != "satisfied"):
        if gate.status == "unsatisfied":
            return concern("failed", f"{gate.name}: {gate.detail}", f"keiyaku show {id}")
        what = "review" if gate.name == "reviewed" else gate.name
        return concern("review", f"waits for {what}", gate.command(id))
    return None


def _stopped(repo: "Repository", contract: "Contract", view: "ContractView") -> Concern | None:
    if contract.this_run and not view.queued and not is_held(repo.locks.run(contract.race).path):
        return Concern(contract.id, "failed", "its run was stopped", f"keiyaku run {contract.id}")
    return None


def _without_settled(repo: World, workers: list[WorkerLine]) -> list[WorkerLine]:
    """A failure on a contract that has since been closed needs nobody."""
    failed = {worker.contract for worker in workers if worker.contract and worker.life in GAVE_OUT}
    if not failed:
        return workers
    from keiyaku.contract.record.store import Repository

    states = Repository(repo).journal.states(failed)
    closed = {id for id, state in states.items() if state in ("landed", "abandoned")}
    return [w for w in workers if not (w.contract in closed and w.life in GAVE_OUT)]


def _workers(world: World, contracts: Sequence[str], discreet: bool) -> list[WorkerLine]:
    from keiyaku.akuma.store.database import Store
    from keiyaku.akuma.supervisor import lifecycle

    store, lines = Store(world), []
    for worker in (lifecycle.observe(store, worker) for worker in store.of_note(contracts)):
        pause = worker.pause if worker.life == "paused" else None
        trouble = pause.words if pause else ""
        if worker.life in GAVE_OUT:
            turn = store.turn(worker.id, store.turn_count(worker.id))
            trouble = turn.text if turn else ""
        line = WorkerLine(
            id=worker.id,
            alias=worker.alias,
            life=worker.life,
            contract=worker.birth.contract,
            active_at=worker.active_at,
            trouble="" if discreet else trouble[:300],
            asks=bool(pause and pause.kind == "permission"),
        )
        lines.append(line)
    return lines


def _tasks(world: World, lanes: Sequence[Lane], limit: int) -> tuple[TaskFacts, list[str]]:
    from keiyaku.task.index import READY, UNFINISHED, Index

    index = Index(world)
    index.refresh()
    linked = [row for lane in lanes if lane.task for row in index.rows("id = ?", lane.task)]
    best = index.rows(READY, limit=limit)
    facts = TaskFacts(
        ready=[TaskLine(row.id, row.title, row.priority, row.holds_up) for row in best],
        ready_total=index.count(READY),
        unfinished=index.count(UNFINISHED),
        holds_up={row.id: row.holds_up for row in linked},
        needs=index.edges(UNFINISHED) if any(row.waits_for for row in linked) else {},
        cycles=index.cycles(),
    )
    return facts, index.faults()
