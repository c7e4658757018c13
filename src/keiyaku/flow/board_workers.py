"""Workers, as the board and the stream of events show them."""

from collections.abc import Collection

from msgspec import json

from keiyaku.akuma.records import Worker
from keiyaku.akuma.store import Store
from keiyaku.flow.board import WorkerRow
from keiyaku.system.text import one_line
from keiyaku.system.units import format_time
from keiyaku.world import World

BUSY = """run IS NOT NULL OR turn IS NOT NULL OR pause IS NOT NULL
    OR id IN (SELECT worker FROM messages WHERE state = 'pending' AND NOT held)"""
TROUBLED = "rest NOT IN ('asleep', 'killed')"
ON_CONTRACTS = "json_extract(CAST(birth AS TEXT), '$.contract') IN (SELECT value FROM json_each(?))"


def read(world: World, contracts: Collection[str], caller: str | None) -> list[WorkerRow]:
    """Those that are busy, in trouble, or on one of `contracts`."""
    store = Store(world)
    notice_crashes(store)
    where = f"{BUSY} OR {TROUBLED} OR {ON_CONTRACTS}"
    own = {worker.id for worker in store.tree(caller)} if caller else None
    return [
        WorkerRow(
            worker.id,
            worker.alias,
            worker.life,
            worker.birth.contract,
            worker.turn,
            worker.active_at,
            worker.cost_usd,
            worker.pause.kind if worker.pause and worker.life == "paused" else None,
            one_line(_words(store, worker), 200) if own is None or worker.id in own else "",
        )
        for worker in store.workers(where, json.encode(list(contracts)).decode())
    ]


def notice_crashes(store: Store) -> None:
    for worker in store.workers(BUSY):
        from keiyaku.akuma import runs

        runs.observe(store, worker)


def _words(store: Store, worker: Worker) -> str:
    if worker.life == "paused" and (pause := worker.pause):
        return f"until {format_time(pause.until)}: {pause.words}" if pause.until else pause.words
    failed = worker.life in ("stranded", "untidy")
    turn = store.turn(worker.id, store.turn_count(worker.id)) if failed else None
    return turn.text if turn else ""
