"""What the board shows of tasks: the best ready ones, and what the contracts' tasks hold up."""

from collections.abc import Sequence

from keiyaku import graph
from keiyaku.board.model import ContractLine, TaskFacts, TaskLine
from keiyaku.task.store import TaskStore
from keiyaku.world import World


def read(world: World, contracts: Sequence[ContractLine], limit: int, *, rescan: bool) -> TaskFacts:
    store = TaskStore(world)
    if rescan:
        store.refresh()
    bound = []
    for contract in contracts:
        if not contract.task:
            continue
        row = store.row(contract.task)
        if row:
            bound.append(row)
    needs: graph.Edges = {}
    if any(row.waits_for for row in bound):
        needs = store.unfinished_needs()
    best = store.rows("ready", limit=limit)
    return TaskFacts(
        ready=[TaskLine(row.id, row.title, row.priority, row.holds_up) for row in best],
        ready_total=store.count("ready"),
        unfinished=store.count("unfinished"),
        holds_up={row.id: row.holds_up for row in bound},
        needs=needs,
        cycles=store.cycles(),
        faults=store.unreadable(),
    )
