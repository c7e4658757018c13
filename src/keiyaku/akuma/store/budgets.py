"""Budgets. One covers a worker and all its descendants, and the tightest above a worker holds."""

import math

from msgspec import Struct

from keiyaku.akuma.model.records import Archetype, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store.database import Store
from keiyaku.errors import Refused, Usage

# What a token counts as where the agent names no price. They err on the dear side.
USD_PER_INPUT_TOKEN = 5e-6
USD_PER_OUTPUT_TOKEN = 25e-6


class Budget(Struct, frozen=True):
    holder: str
    limit_usd: float
    spent_usd: float
    estimated: bool  # Some of what was spent is counted from tokens.

    @property
    def left(self) -> float:
        return round(self.limit_usd - self.spent_usd, 9)

    def describe(self) -> str:
        how = ", counted in tokens" if self.estimated else ""
        return f"${self.spent_usd:.4f} of ${self.limit_usd:g} spent under {self.holder}{how}"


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


def tightest(store: Store, worker: Worker) -> Budget | None:
    found = [
        _account(store, holder.id, holder.budget_usd)
        for holder in store.lineage(worker)
        if holder.budget_usd is not None
    ]
    return min(found, key=lambda budget: budget.left, default=None)


def left(store: Store, worker: Worker) -> float | None:
    budget = tightest(store, worker)
    return budget.left if budget else None


def exhausted(store: Store, worker: str, *, told: bool = False) -> Budget | None:
    """The budget that stops this worker: one that is spent, or that its agent has `told` us is."""
    budget = tightest(store, store.worker(worker))
    return budget if budget and (told or budget.left <= 0) else None


def require_within(store: Store, caller: Worker | None, usd: float) -> None:
    if caller and (most := left(store, caller)) is not None and usd > most:
        message = f"{caller.id} has ${max(most, 0):g} left, and cannot give ${usd:g}"
        raise Refused("not-allowed", message)


def reset(store: Store, worker: Worker, usd: float, caller: Worker | None) -> None:
    check(usd)
    for sharer in store.tree(worker.id):
        check_countable(sharer.birth.archetype)
    budget = _account(store, worker.id, usd)
    if budget.left <= 0:
        message = f"${budget.spent_usd:.4f} is spent already, so ${usd:g} leaves nothing"
        raise Refused("budget-spent", message, "give the new total, not what to add")
    require_within(store, caller, budget.left)
    store.set(worker.id, budget_usd=usd)


def _account(store: Store, holder: str, limit: float) -> Budget:
    tree = store.tree(holder)
    priced = sum(worker.cost_usd or 0.0 for worker in tree)
    counted = sum(
        worker.input_tokens * USD_PER_INPUT_TOKEN + worker.output_tokens * USD_PER_OUTPUT_TOKEN
        for worker in tree
        if not worker.cost_usd  # An agent prices a model that it does not know at nothing.
    )
    return Budget(holder, limit, priced + counted, counted > 0)
