"""The runs that the board shows: the live ones, or else the last to have ended of late."""

import time

from keiyaku.board.model import RunLine
from keiyaku.run_store import RunStore
from keiyaku.world import World

END_SHOWN_SECONDS = 24 * 3600


def read(world: World) -> list[RunLine]:
    store = RunStore(world)
    runs = store.alive()
    if not runs:
        ended = store.since(time.time() - END_SHOWN_SECONDS)
        runs = sorted(ended, key=lambda run: run.ended_at or 0)[-1:]
    return [
        RunLine(
            id=run.id,
            state=run.state,
            subject=run.subject,
            summary=run.summary,
            cost_usd=run.cost_usd,
            budget_usd=run.options.budget,
        )
        for run in runs
    ]
