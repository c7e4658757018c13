"""What workers have cost: as their agents reported it, or else as their tokens were priced."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.world import World


class Cost(Struct, frozen=True):
    usd: float | None = None  # None if nothing is known.
    estimated: bool = False


def of_worker(worker: Worker) -> Cost:
    # A cost of 0 is no report: an agent gives that for a model whose price it does not know.
    if worker.cost_usd or worker.priced_usd is None:
        return Cost(worker.cost_usd)
    return Cost(worker.priced_usd, estimated=True)


def total(costs: Iterable[Cost]) -> Cost:
    known = [cost for cost in costs if cost.usd is not None]
    if not known:
        return Cost()
    return Cost(math.fsum(cost.usd or 0 for cost in known), any(cost.estimated for cost in known))


def of_contracts(world: World, repo: World, ids: Sequence[str]) -> dict[str, Cost]:
    """For each contract of `repo`, its workers, reviewers and examiners together."""
    return {id: total(costs) for id, costs in by_contract(world, repo, ids).items()}


def by_contract(world: World, repo: World, ids: Sequence[str]) -> dict[str, list[Cost]]:
    """For each contract of `repo`, the cost of each of its workers."""
    store = WorkerStore(world)
    spent: dict[str, list[Cost]] = {id: [] for id in ids}
    for worker in store.of_note(ids):
        contract = store.contract_in(worker, repo)
        if contract in spent:
            spent[contract].append(of_worker(worker))
    return spent
