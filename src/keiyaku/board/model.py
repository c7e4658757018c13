"""The board: all that goes on in a World, with what needs somebody first. Nothing here reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import graph
from keiyaku.errors import Fault, KeiyakuError
from keiyaku.system.text import one_line
from keiyaku.system.units import format_duration

SILENT_SECONDS = 10 * 60
FAILURE_NEWS_SECONDS = 24 * 3600  # After this, a failed worker with no open contract is history.
GAVE_OUT = ("stranded", "untidy")

Kind = Literal["paused", "failed", "silent", "conflicted", "review"]
URGENCY: tuple[Kind, ...] = ("paused", "failed", "silent", "conflicted", "review")


class Concern(Struct, frozen=True):
    id: str
    kind: Kind
    what: str
    next: str  # The command that moves it on.
    holds_up: int = 0


class WorkerLine(Struct, frozen=True):
    id: str
    alias: str | None
    life: str
    contract: str | None
    active_at: float
    trouble: str  # Why it is paused, or how it failed.
    asks: bool  # For a permission.


class Lane(Struct, frozen=True):
    """An open contract, with its gates and its workers."""

    id: str
    state: str
    title: str
    situation: str
    gates: dict[str, str]
    task: str | None
    waits_for: Sequence[str]
    concern: Concern | None
    workers: Sequence[WorkerLine] = ()
    holds_up: int = 0


class TaskLine(Struct, frozen=True):
    id: str
    title: str
    priority: int
    holds_up: int


class TaskFacts(Struct, frozen=True):
    ready: Sequence[TaskLine] = ()
    ready_total: int = 0
    unfinished: int = 0
    holds_up: Mapping[str, int] = {}  # Of the tasks that contracts are for.
    needs: graph.Edges = {}  # Read only where a contract's task waits for another.
    cycles: Sequence[Sequence[str]] = ()


class Board(Struct, frozen=True):
    attention: list[Concern]
    contracts: list[Lane]
    workers: list[WorkerLine]  # Those at work that belong to no open contract.
    ready: Sequence[TaskLine]
    cycles: list[Sequence[str]]
    bypasses: list[str]
    unreadable: dict[str, list[str]]  # By pillar. A section that is empty and not here is empty.
    totals: dict[str, int]
    world: str | None = None  # Its root, unless this is just some directory.

    def failure(self) -> KeiyakuError | None:
        """A task file that cannot be read is shown, but only a broken database is a failure."""
        for pillar in ("contracts", "workers"):
            if self.unreadable.get(pillar):
                return Fault("unreadable", self.unreadable[pillar][0])
        return None


def compose(
    lanes: Sequence[Lane],
    workers: Sequence[WorkerLine],
    tasks: TaskFacts,
    bypasses: list[str],
    unreadable: dict[str, list[str]],
    now: float,
    limit: int,
) -> Board:
    waiting = graph.waiting_counts({lane.id: lane.waits_for for lane in lanes})
    weight = {
        lane.id: waiting.get(lane.id, 0) + tasks.holds_up.get(lane.task or "", 0) for lane in lanes
    }
    lanes = [
        replace(
            lane, holds_up=weight[lane.id], workers=[w for w in workers if w.contract == lane.id]
        )
        for lane in sorted(lanes, key=lambda lane: -weight[lane.id])
    ]
    # A setback that a worker is in the middle of mending needs nobody else.
    idle = [
        lane for lane in lanes if not any(w.life in ("running", "paused") for w in lane.workers)
    ]
    spoken_for = {id for lane in idle for id in _spoken_for(lane)}
    concerns = [
        replace(concern, holds_up=weight.get(worker.contract or "", 0))
        for worker in workers
        if worker.id not in spoken_for
        for concern in _of_worker(worker, worker.contract in weight, now)
    ]
    concerns += [replace(lane.concern, holds_up=lane.holds_up) for lane in idle if lane.concern]
    concerns.sort(key=lambda concern: (URGENCY.index(concern.kind), -concern.holds_up))

    loose = [w for w in workers if w.contract not in weight and w.life == "running"]
    totals = {
        "attention": len(concerns),
        "contracts": len(lanes),
        "workers": len(loose),
        "running": sum(worker.life == "running" for worker in workers),
        "ready": tasks.ready_total,
        "tasks": tasks.unfinished,
    }
    shown = concerns[:limit], lanes[:limit], loose[:limit], tasks.ready[:limit]
    return Board(*shown, _cycles(lanes, tasks), bypasses, unreadable, totals)


def _spoken_for(lane: Lane) -> list[str]:
    """Workers whose failure is told as the lane's own."""
    told = lane.concern.what if lane.concern else ""
    return [w.id for w in lane.workers if w.life in GAVE_OUT and w.id in told]


def _cycles(lanes: Sequence[Lane], tasks: TaskFacts) -> list[Sequence[str]]:
    """A task waits for its contract, and a contract for its prerequisites and its task's needs."""
    joint = dict(tasks.needs)
    for lane in lanes:
        joint[lane.id] = [*lane.waits_for, *tasks.needs.get(lane.task or "", ())]
        if lane.task:
            joint[lane.task] = [lane.id]
    through_contracts = (way for way in graph.cycles(joint) if any("kei/" in id for id in way))
    return [*tasks.cycles, *through_contracts]


def _of_worker(worker: WorkerLine, on_contract: bool, now: float) -> Iterator[Concern]:
    idle, look = now - worker.active_at, f"keiyaku status {worker.id}"
    if worker.life == "paused":
        answer = f"keiyaku approve {worker.id}, or deny" if worker.asks else look
        yield Concern(worker.id, "paused", one_line(worker.trouble), answer)
    elif worker.life in (*GAVE_OUT, "hung"):
        if on_contract or idle < FAILURE_NEWS_SECONDS:
            yield Concern(worker.id, "failed", one_line(f"{worker.life}: {worker.trouble}"), look)
    elif worker.life == "running" and idle > SILENT_SECONDS:
        yield Concern(worker.id, "silent", f"nothing heard for {format_duration(idle)}", look)
