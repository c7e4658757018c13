"""What the sandbox refused a worker, and how a person can allow it.

Each is stored among the turn's events, as a `Tool` with a name that is kept for the purpose. So a
program that reads events meets no kind that it does not know.
"""

from collections.abc import Iterable

from msgspec import json

from keiyaku.akuma.model.events import Event, Tool
from keiyaku.akuma.store import turns
from keiyaku.akuma.store.database import WorkerStore

NAME = "keiyaku:"
MOST_IN_A_TURN = 12
LONGEST_EVENT = 2000
# The last condition is the index's, word for word, so a turn's other events are never read.
_OF_TURN = """
    SELECT event FROM events INDEXED BY walls_by_turn
    WHERE worker = ? AND turn = ? AND length(event) < ?
    AND substr(event, 1, 32) = CAST('{"kind":"tool","name":"keiyaku:"' AS BLOB)
    ORDER BY id"""


def is_wall(event: Event) -> bool:
    return isinstance(event, Tool) and event.name == NAME


def record(store: WorkerStore, worker: str, turn: int, lines: Iterable[str]) -> None:
    """A turn has each line once, however often the agent tries."""
    for line in lines:
        known = of_turn(store, worker, turn)
        if line not in known and len(known) < MOST_IN_A_TURN:
            turns.record(store, worker, turn, Tool(NAME, line))


def of_turn(store: WorkerStore, worker: str, turn: int) -> list[str]:
    rows = store.db.query(_OF_TURN, worker, turn, LONGEST_EVENT)
    return [json.decode(event, type=Tool).subject for (event,) in rows]
