"""Reading each pillar for the board. One that cannot be read does not hide the others, and one
that has never been used is not even imported."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.errors import KeiyakuError
from keiyaku.flow import board
from keiyaku.flow.board import Board, Concern, Lane, TaskFacts, TaskLine, WorkerLine
from keiyaku.world import World

if TYPE_CHECKING:
    from keiyaku.contract.state import Contract
    from keiyaku.contract.views import ContractView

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
    if (world.project / "tasks").exists():
        with reading("tasks"):
            tasks, faults = _tasks(world, lanes, limit)
            unreadable |= {"tasks": faults} if faults else {}
    composed = board.compose(lanes, workers, tasks, bypasses, unreadable, time.time(), limit)
    return replace(
        composed, world=str(world.root) if world.git_dir or world.project.exists() else None
    )


def _contracts(world: World) -> tuple[list[Lane], list[str]]:
    from keiyaku.contract import bypasses, watching
    from keiyaku.contract.views import situation, views
    from keiyaku.flow import settlement

    repo = settlement.repository(world)
    watching.heal(repo)
    live = [contract for contract in repo.journal.live() if not contract.closed]
    lanes = [
        Lane(
            id=view.id,
            state=view.state,
            title=view.title,
            situation=situation(view),
            gates={gate.name: gate.status for gate in view.gates},
            task=view.task,
            waits_for=view.waits_for,
            concern=_concern(contract, view),
        )
        for contract, view in zip(live, views(repo, live), strict=True)
    ]
    by_hand = bypasses.recent(repo)
    lines = [f"{c.target}: {c.commit[:7]} {c.subject}" for c in by_hand[:BYPASSES_SHOWN]]
    more = len(by_hand) - len(lines)
    return lanes, lines + [f"and {more} more"] * bool(more)


def _concern(contract: "Contract", view: "ContractView") -> Concern | None:
    if setback := view.setback:
        next = setback.hint.rpartition("\n")[2]
        return Concern(
            view.id, "conflicted" if setback.cause == "conflict" else "failed", setback.reason, next
        )
    ended = contract.last_run
    if ended and ended.outcome in ("blocked", "failed") and ended.at == contract.updated:
        return Concern(
            view.id, "failed", f"its run {ended.outcome}: {ended.reason}", f"keiyaku run {view.id}"
        )
    if view.state != "delivered" or view.queued:
        return None
    if view.proposed:
        return Concern(
            view.id, "review", f"{view.pull_request} is open", "once merged: keiyaku reconcile"
        )
    for gate in view.gates:
        if gate.name != "verified" and gate.status == "unsatisfied":
            return Concern(
                view.id, "failed", f"{gate.name}: {gate.detail}", f"keiyaku show {view.id}"
            )
        if gate.name != "verified" and gate.status != "satisfied":
            verb = "review" if gate.name == "reviewed" else "attest"
            what, gate_name = ("review", "") if verb == "review" else (gate.name, f" {gate.name}")
            return Concern(
                view.id,
                "review",
                f"waits for {what}",
                f"keiyaku {verb} {view.id}{gate_name} --satisfied",
            )
    return None


def _workers(world: World, contracts: Sequence[str], discreet: bool) -> list[WorkerLine]:
    from keiyaku.akuma import runs
    from keiyaku.akuma.store import Store

    store = Store(world)
    lines = []
    for worker in store.of_note(contracts):
        worker = runs.observe(store, worker)
        pause = worker.pause if worker.life == "paused" else None
        failed = worker.life in ("stranded", "untidy") and store.turn(
            worker.id, store.turn_count(worker.id)
        )
        trouble = "" if discreet else pause.words if pause else failed.text if failed else ""
        asks = bool(pause and pause.kind == "permission")
        where = worker.birth.contract
        lines.append(
            WorkerLine(
                worker.id, worker.alias, worker.life, where, worker.active_at, trouble[:300], asks
            )
        )
    return lines


def _tasks(world: World, lanes: Sequence[Lane], limit: int) -> tuple[TaskFacts, list[str]]:
    from keiyaku.task.index import READY, UNFINISHED, Index

    index = Index(world)
    index.refresh()
    linked = [row for lane in lanes if lane.task for row in index.rows("id = ?", lane.task)]
    facts = TaskFacts(
        ready=[
            TaskLine(r.id, r.title, r.priority, r.holds_up) for r in index.rows(READY, limit=limit)
        ],
        ready_total=index.count(READY),
        unfinished=index.count(UNFINISHED),
        holds_up={row.id: row.holds_up for row in linked},
        needs=index.edges(UNFINISHED) if any(row.waits_for for row in linked) else {},
        cycles=index.cycles(),
    )
    return facts, index.faults()
