"""The board: what needs somebody, what is under way, and what could start. Pure decisions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, Literal, TypeVar, get_args

from msgspec import Struct

from keiyaku.system.units import format_duration

Row = TypeVar("Row")

SILENT_SECONDS = 600

# In the order of urgency.
Kind = Literal["unreadable", "cycle", "paused", "failed", "silent", "conflict", "stuck", "review"]
URGENCY = {kind: rank for rank, kind in enumerate(get_args(Kind))}


class Attention(Struct, frozen=True):
    """Something that will not move until somebody acts."""

    kind: Kind
    id: str
    why: str
    next: str = ""  # What would move it on.
    holds_up: int = 0  # How much other work waits on it, directly or not.
    since: float = 0


class WorkerRow(Struct, frozen=True):
    id: str
    alias: str | None
    life: str
    contract: str | None
    turn: int | None  # The one in progress.
    active_at: float
    cost_usd: float | None
    pause: str | None = None  # Its kind.
    words: str = ""  # Why it is paused, or how it failed.


class ContractRow(Struct, frozen=True):
    id: str
    title: str
    state: str
    situation: str
    target: str
    worktree: str | None
    task: str | None
    gates: dict[str, str]
    waits_for: tuple[str, ...]
    updated: float
    workers: tuple[WorkerRow, ...] = ()
    holds_up: int = 0


class TaskRow(Struct, frozen=True):
    id: str
    title: str
    priority: int
    holds_up: int


class BypassRow(Struct, frozen=True):
    target: str
    commit: str
    subject: str


class Section(Struct, Generic[Row], frozen=True):
    """No rows means none only when there is no `error`."""

    rows: list[Row] = []
    total: int = 0
    error: str | None = None


class Board(Struct, frozen=True):
    attention: Section[Attention]
    contracts: Section[ContractRow]  # Open or delivered.
    workers: Section[WorkerRow]  # At work, or in trouble.
    tasks: Section[TaskRow]  # Ready.
    bypasses: Section[BypassRow]
    cycles: list[list[str]]
    task_counts: dict[str, int]  # By state.


def most_urgent_first(items: Sequence[Attention]) -> list[Attention]:
    """Among equals, what most work waits on, and then what has waited longest."""
    return sorted(items, key=lambda one: (URGENCY[one.kind], -one.holds_up, one.since, one.id))


def most_awaited_first(rows: Sequence[ContractRow]) -> list[ContractRow]:
    return sorted(rows, key=lambda row: (-row.holds_up, -row.updated, row.id))


def waits(
    contracts: Sequence[ContractRow], tasks: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """One graph. A task waits for its contract, and a contract for what its task needs."""
    edges = {id: list(needs) for id, needs in tasks.items()}
    for row in contracts:
        edges[row.id] = [*row.waits_for, *tasks.get(row.task or "", ())]
        if row.task:
            edges.setdefault(row.task, []).append(row.id)
    return edges


def of_cycles(cycles: Sequence[Sequence[str]]) -> Iterator[Attention]:
    for cycle in cycles:
        shown = cycle if len(cycle) <= 9 else [*cycle[:7], f"{len(cycle) - 8} more", cycle[-1]]
        yield Attention("cycle", cycle[0], " -> ".join(shown), "remove one of these waits")


def of_workers(
    workers: Sequence[WorkerRow], now: float, holds_up: Callable[[str], int]
) -> Iterator[Attention]:
    for worker in workers:
        if found := _trouble(worker, now):
            kind, why, step = found
            weight = holds_up(worker.contract or "")
            yield Attention(kind, worker.id, why, step, weight, worker.active_at)


def _trouble(worker: WorkerRow, now: float) -> tuple[Kind, str, str] | None:
    id, why = worker.id, f"{worker.pause or worker.life}: {worker.words}".removesuffix(": ")
    if worker.life == "paused":
        steps = {
            "permission": f"keiyaku approve {id}, or deny",
            "budget": f"keiyaku approve {id} --budget USD",
        }
        return "paused", why, steps.get(worker.pause or "", "")
    if worker.life in ("stranded", "untidy"):
        return "failed", why, f"keiyaku tell {id} PROMPT, or kill"
    if worker.life == "hung":
        return "failed", "hung: one of its processes would not stop", f"keiyaku kill {id}"
    if worker.turn and (quiet := now - worker.active_at) > SILENT_SECONDS:
        return "silent", f"no activity for {format_duration(quiet)}", f"keiyaku status {id}"
    return None
