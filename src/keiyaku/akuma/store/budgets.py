"""Budgets. One covers a worker and all its descendants, and the tightest above a worker holds."""

import math

from msgspec import Struct

from keiyaku.akuma.model.records import Archetype, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused, Usage


class Budget(Struct, frozen=True):
    holder: str
    limit_usd: float
    spent_usd: float
    estimated: bool  # Some of what was spent is counted from tokens.

    @property
    def left(self) -> float:
        return round(self.limit_usd - self.spent_usd, 9)

    def describe(self) -> str:
        words = f"${self.spent_usd:.4f} of ${self.limit_usd:g} spent under {self.holder}"
        if self.estimated:
            words += ", counted in tokens"
        return words


def check(usd: float) -> None:
    if not (math.isfinite(usd) and usd > 0):
        raise Usage("usage", f"a budget is a number of dollars above 0, not {usd:g}")


def check_countable(archetype: Archetype) -> None:
    can = registry.find(archetype.provider).capabilities
    if not (can.reports_cost or can.reports_tokens):
        raise Refused(
            "cannot-budget",
            f"the {archetype.provider} provider reports neither cost nor tokens,"
            " so no budget could hold it",
            "use another provider, or no budget",
        )


def tightest(store: WorkerStore, worker: Worker) -> Budget | None:
    """Of its own budget and those of its ancestors, the one with the least left."""
    found = [
        _account(store, holder.id, holder.budget_usd)
        for holder in store.lineage(worker)
        if holder.budget_usd is not None
    ]
    return min(found, key=lambda budget: budget.left, default=None)


def left(store: WorkerStore, worker: Worker) -> float | None:
    budget = tightest(store, worker)
    if budget is None:
        return None
    return budget.left


def exhausted(store: WorkerStore, worker: str, *, agent_says_so: bool = False) -> Budget | None:
    """The budget that stops this worker, because it is spent or the agent says that it is."""
    budget = tightest(store, store.worker(worker))
    if budget and (agent_says_so or budget.left <= 0):
        return budget
    return None


def require_within(store: WorkerStore, caller: Worker | None, usd: float) -> None:
    """Refuse a worker that would give away more than it has left."""
    if caller is None:
        return
    most = left(store, caller)
    if most is not None and usd > most:
        message = f"{caller.id} has ${max(most, 0):g} left, and cannot give ${usd:g}"
        raise Refused("not-allowed", message)


def reset(store: WorkerStore, worker: Worker, usd: float, caller: Worker | None) -> None:
    """Set the whole budget of a worker and its descendants, including what is spent."""
    check(usd)
    for sharer in store.tree(worker.id):
        check_countable(sharer.birth.archetype)
    budget = _account(store, worker.id, usd)
    if budget.left <= 0:
        message = f"${budget.spent_usd:.4f} is spent already, so ${usd:g} leaves nothing"
        raise Refused("budget-spent", message, "give the new total, not what to add")
    require_within(store, caller, budget.left)
    store.set_budget(worker.id, usd)


def _account(store: WorkerStore, holder: str, limit: float) -> Budget:
    reported = []
    estimated = []
    for worker in store.tree(holder):
        # A cost of 0 is no report: an agent gives that for a model whose price it does not know.
        if worker.cost_usd:
            reported.append(worker.cost_usd)
        else:
            estimated.append((worker.priced_usd or 0) + worker.guessed_usd)
    return Budget(holder, limit, math.fsum(reported + estimated), any(estimated))
