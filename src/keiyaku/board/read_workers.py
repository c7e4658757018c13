"""The workers that the board shows: those that are not at rest, and those of open contracts."""

from collections.abc import Sequence

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store import costs
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.board.model import FAILED_LIVES, WorkerLine
from keiyaku.world import World

LONGEST_TROUBLE = 300


def read(
    world: World, repo: World, open_contracts: Sequence[str], *, hide_words: bool
) -> list[WorkerLine]:
    """A worker whose contract is not in `repo` is shown as having none."""
    store = WorkerStore(world)
    lines = []
    for stored in store.of_note(open_contracts):
        worker = lifecycle.observe(store, stored)
        trouble = ""
        if not hide_words:
            trouble = _trouble(store, worker)[:LONGEST_TROUBLE]
        cost = costs.of_worker(worker)
        line = WorkerLine(
            id=worker.id,
            alias=worker.alias,
            life=worker.life,
            contract=store.contract_in(worker, repo),
            active_at=worker.active_at,
            trouble=trouble,
            asks=_asks_for_permission(worker),
            cost_usd=cost.usd,
            cost_estimated=cost.estimated,
        )
        lines.append(line)
    return lines


def _trouble(store: WorkerStore, worker: Worker) -> str:
    if worker.life == "paused" and worker.pause:
        return worker.pause.words
    if worker.life in FAILED_LIVES:
        last_turn = store.last_turn(worker.id)
        if last_turn:
            return last_turn.text
    return ""


def _asks_for_permission(worker: Worker) -> bool:
    return (
        worker.life == "paused" and worker.pause is not None and worker.pause.kind == "permission"
    )
