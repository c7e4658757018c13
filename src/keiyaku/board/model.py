"""The board: all that goes on in a World, with what needs somebody first.

This module only arranges facts. `collect` reads them.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import graph
from keiyaku.errors import Fault, KeiyakuError
from keiyaku.system.text import one_line
from keiyaku.system.units import format_duration

SILENT_SECONDS = 10 * 60
# After this long, a failed worker that has no open contract is no longer shown.
FAILURE_SHOWN_SECONDS = 24 * 3600
FAILED_LIVES = ("stranded", "untidy")  # What a worker's `life` is after a turn that failed.

ConcernKind = Literal[
    "question", "paused", "failed", "silent", "conflicted", "overtaken", "held", "review"
]
MOST_URGENT_FIRST: tuple[ConcernKind, ...] = get_args(ConcernKind)


class Concern(Struct, frozen=True):
    """A contract or a worker that needs somebody."""

    id: str
    kind: ConcernKind
    what: str
    next: str  # The command that moves it on.
    holds_up: int = 0  # How many contracts and tasks wait for it.


class WorkerLine(Struct, frozen=True):
    id: str
    alias: str | None
    life: str
    contract: str | None
    active_at: float
    trouble: str  # Why it is paused, or how it failed.
    asks: bool  # Whether it waits for a permission.
    cost_usd: float | None = None
    cost_estimated: bool = False


class ContractLine(Struct, frozen=True):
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


class FlakyLine(Struct, frozen=True):
    test: str
    flakes: int
    runs: int  # Counted from its first flake.
    last_at: float


class RunLine(Struct, frozen=True):
    id: str
    state: str
    subject: str
    summary: str
    cost_usd: float | None
    budget_usd: float | None


class FailedRound(Struct, frozen=True):
    """The last round of a run that failed."""

    began: float
    ended: float


class ContractFacts(Struct, frozen=True):
    lines: Sequence[ContractLine] = ()
    bypasses: Sequence[str] = ()  # Commits that reached a target without a contract.
    # By contract, for those whose concern is that their run failed.
    failed_rounds: Mapping[str, FailedRound] = {}
    flaky: Sequence[FlakyLine] = ()


class TaskFacts(Struct, frozen=True):
    ready: Sequence[TaskLine] = ()
    ready_total: int = 0
    unfinished: int = 0
    holds_up: Mapping[str, int] = {}  # By task, for those that an open contract is for.
    needs: graph.Edges = {}  # Read only if some contract's task waits for another task.
    cycles: Sequence[Sequence[str]] = ()
    faults: Sequence[str] = ()  # Why some task files could not be read.


class Board(Struct, frozen=True):
    attention: list[Concern]
    contracts: list[ContractLine]
    workers: list[WorkerLine]  # Those that are running and belong to no open contract.
    ready: Sequence[TaskLine]
    cycles: list[Sequence[str]]
    bypasses: list[str]
    # The errors in reading "contracts", "workers" or "tasks". Without one, empty means empty.
    unreadable: dict[str, list[str]]
    totals: dict[str, int]
    world: str | None = None  # The World's root, or None in a directory that is no World yet.
    flaky: Sequence[FlakyLine] = ()  # Tests that have flaked of late, the worst first.
    runs: Sequence[RunLine] = ()  # The live ones, or else the last to have ended of late.
    ignored_settings: Sequence[str] = ()

    def failure(self) -> KeiyakuError | None:
        """A task file that cannot be read is shown, but only a broken database is a failure."""
        for pillar in ("contracts", "workers", "runs"):
            if self.unreadable.get(pillar):
                return Fault("unreadable", self.unreadable[pillar][0])
        return None


def compose(
    contracts: ContractFacts,
    workers: Sequence[WorkerLine],
    tasks: TaskFacts,
    unreadable: dict[str, list[str]],
    now: float,
    limit: int,
) -> Board:
    lines = _complete_and_sort(contracts.lines, workers, tasks)
    concerns = _concerns(lines, workers, contracts.failed_rounds, now)
    open_ids = {line.id for line in lines}
    running = [worker for worker in workers if worker.life == "running"]
    other_workers = [worker for worker in running if worker.contract not in open_ids]
    return Board(
        attention=concerns[:limit],
        contracts=lines[:limit],
        workers=other_workers[:limit],
        ready=tasks.ready[:limit],
        cycles=[*tasks.cycles, *_cycles_through_contracts(lines, tasks)],
        bypasses=list(contracts.bypasses),
        unreadable=unreadable,
        flaky=list(contracts.flaky[:limit]),
        totals={
            "attention": len(concerns),
            "contracts": len(lines),
            "workers": len(other_workers),
            "running": len(running),
            "ready": tasks.ready_total,
            "tasks": tasks.unfinished,
        },
    )


def _complete_and_sort(
    lines: Sequence[ContractLine], workers: Sequence[WorkerLine], tasks: TaskFacts
) -> list[ContractLine]:
    """Give each contract its workers, and put those that hold up the most first."""
    waiting_contracts = graph.waiting_counts({line.id: line.waits_for for line in lines})
    completed = []
    for line in lines:
        holds_up = waiting_contracts.get(line.id, 0)
        if line.task:
            holds_up += tasks.holds_up.get(line.task, 0)
        own_workers = [worker for worker in workers if worker.contract == line.id]
        completed.append(replace(line, holds_up=holds_up, workers=own_workers))
    return sorted(completed, key=lambda line: -line.holds_up)


def _concerns(
    lines: Sequence[ContractLine],
    workers: Sequence[WorkerLine],
    failed_rounds: Mapping[str, FailedRound],
    now: float,
) -> list[Concern]:
    of_contracts = []
    already_told: set[str] = set()
    for line in lines:
        # A setback that a worker is in the middle of mending needs nobody else.
        being_mended = any(worker.life in ("running", "paused") for worker in line.workers)
        if being_mended or not line.concern:
            continue
        of_contracts.append(replace(line.concern, holds_up=line.holds_up))
        if line.id in failed_rounds:
            already_told.update(_failed_in(failed_rounds[line.id], line.workers))

    of_workers = []
    holds_up: dict[str | None, int] = {line.id: line.holds_up for line in lines}
    for worker in workers:
        concern = _concern_of_worker(worker, now, has_open_contract=worker.contract in holds_up)
        if concern and worker.id not in already_told:
            of_workers.append(replace(concern, holds_up=holds_up.get(worker.contract, 0)))

    return sorted(
        [*of_workers, *of_contracts],
        key=lambda concern: (MOST_URGENT_FIRST.index(concern.kind), -concern.holds_up),
    )


def _failed_in(last_round: FailedRound, workers: Sequence[WorkerLine]) -> list[str]:
    """The worker or reviewer whose failure ended a run. The contract's concern tells of it."""
    return [
        worker.id
        for worker in workers
        if worker.life in FAILED_LIVES and last_round.began <= worker.active_at <= last_round.ended
    ]


def _concern_of_worker(
    worker: WorkerLine, now: float, *, has_open_contract: bool
) -> Concern | None:
    idle_seconds = now - worker.active_at
    command = f"keiyaku status {worker.id}"
    if worker.life == "paused":
        if worker.asks:
            command = f"keiyaku approve {worker.id}, or deny"
        return Concern(worker.id, "paused", one_line(worker.trouble), command)
    if worker.life in (*FAILED_LIVES, "hung"):
        if not has_open_contract and idle_seconds >= FAILURE_SHOWN_SECONDS:
            return None
        return Concern(worker.id, "failed", one_line(f"{worker.life}: {worker.trouble}"), command)
    if worker.life == "running" and idle_seconds > SILENT_SECONDS:
        what = f"nothing heard for {format_duration(idle_seconds)}"
        return Concern(worker.id, "silent", what, command)
    return None


def _cycles_through_contracts(
    lines: Sequence[ContractLine], tasks: TaskFacts
) -> list[Sequence[str]]:
    """A task waits for its contract, and a contract for its prerequisites and its task's needs."""
    waits_for = dict(tasks.needs)
    for line in lines:
        prerequisites = list(line.waits_for)
        if line.task:
            prerequisites.extend(tasks.needs.get(line.task, ()))
        waits_for[line.id] = prerequisites
        if line.task:
            waits_for[line.task] = [line.id]
    contract_ids = {line.id for line in lines}
    return [cycle for cycle in graph.cycles(waits_for) if contract_ids.intersection(cycle)]
