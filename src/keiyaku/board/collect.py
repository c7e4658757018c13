"""Reading contracts, workers and tasks for the board.

If one of the three cannot be read, the other two are still shown. The code for one that has never
been used here is not imported, which keeps `status` quick to start.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from keiyaku.board import model
from keiyaku.board.model import Board, ContractFacts, RunLine, TaskFacts, WorkerLine
from keiyaku.errors import KeiyakuError
from keiyaku.world import World


def collect(
    world: World,
    repo: World,
    limit: int,
    *,
    hide_workers_words: bool,
    ask_forge: bool = False,
    rescan: bool = True,
) -> Board:
    """The workers and tasks of `world`, with the contracts of `repo`."""
    unreadable: dict[str, list[str]] = {}

    @contextmanager
    def reading(pillar: str) -> Iterator[None]:
        try:
            yield
        except (KeiyakuError, OSError, ValueError) as error:
            unreadable.setdefault(pillar, []).append(str(error))

    contracts = ContractFacts()
    has_contracts = (repo.state / "contracts").exists()
    if has_contracts:
        from keiyaku.board import read_contracts

        with reading("contracts"):
            contracts = read_contracts.read(repo, ask_forge=ask_forge)

    workers: list[WorkerLine] = []
    if (world.state / "akuma.sqlite").exists():
        from keiyaku.board import read_workers

        with reading("workers"):
            open_ids = [line.id for line in contracts.lines]
            workers = read_workers.read(world, repo, open_ids, hide_words=hide_workers_words)
            if has_contracts and "contracts" not in unreadable:
                workers = read_contracts.without_settled_failures(repo, workers)

    tasks = TaskFacts()
    if (world.project / "tasks").exists():
        from keiyaku.board import read_tasks

        with reading("tasks"):
            tasks = read_tasks.read(world, contracts.lines, limit, rescan=rescan)
            if tasks.faults:
                unreadable["tasks"] = list(tasks.faults)

    runs: list[RunLine] = []
    if (world.state / "runs.sqlite").exists():
        from keiyaku.board import read_runs

        with reading("runs"):
            runs = read_runs.read(world)

    board = model.compose(contracts, workers, tasks, unreadable, time.time(), limit)
    board = replace(board, runs=runs[:limit])
    if world.git_dir or world.project.exists():
        return replace(board, world=str(world.root))
    return board
