"""Recording turns, and what happens in them."""

import time
from typing import Any

from msgspec import json
from msgspec.structs import asdict, replace

from keiyaku.akuma.model.events import Activity, Command, Conversation, Event, FileChange, Usage
from keiyaku.akuma.model.records import Ending, Life
from keiyaku.akuma.store.database import Store
from keiyaku.system.secrets import Secrets
from keiyaku.system.text import storable

OUTPUT_KEPT = 64 << 10
REST: dict[Ending, Life] = {
    "answered": "asleep",
    "interrupted": "asleep",
    "invalid-output": "asleep",
    "failed": "stranded",
    "killed": "killed",
    "crashed": "untidy",
}


def begin_turn(store: Store, worker: str) -> int:
    """Also takes over any message that the last turn left with the agent."""
    with store.db.write() as db:
        number, now = store.turn_count(worker) + 1, time.time()
        db.execute(
            "INSERT INTO turns (worker, number, started_at) VALUES (?, ?, ?)", (worker, number, now)
        )
        db.execute("UPDATE workers SET turn = ?, active_at = ? WHERE id = ?", (number, now, worker))
        db.execute(
            "UPDATE messages SET turn = ? WHERE worker = ? AND state = 'sent'", (number, worker)
        )
    return number


def end_turn(
    store: Store,
    worker: str,
    ending: Ending,
    text: str = "",
    failure: str | None = None,
    fork_point: str | None = None,
) -> None:
    """End the turn in progress, if there is one, and set how the worker rests."""
    with store.db.write() as db:
        now = time.time()
        db.execute(
            "UPDATE turns SET ended_at = ?, ending = ?, text = ?, failure = ?, fork_point = ?"
            " WHERE worker = ? AND number = ?",
            (now, ending, storable(text), failure, fork_point, worker, store.worker(worker).turn),
        )
        store.set(
            worker, turn=None, pause=None, resume=None, retries=0, rest=REST[ending], active_at=now
        )
        db.execute(  # A request, and an approval that was not used, die with their turn.
            "UPDATE requests SET state = 'closed'"
            " WHERE worker = ? AND state IN ('open', 'approved', 'denied')",
            (worker,),
        )


def doubt_unacknowledged(store: Store, worker: str) -> None:
    """The agent is gone, and may or may not have read what it was handed."""
    with store.db.write() as db:
        db.execute(
            "UPDATE messages SET state = 'uncertain' WHERE worker = ? AND state = 'sent'", (worker,)
        )


def record(store: Store, worker: str, turn: int, event: Activity | Usage | Conversation) -> None:
    now = time.time()
    with store.change(worker, life=False) as db:
        db.execute("UPDATE workers SET active_at = ? WHERE id = ?", (now, worker))
        if isinstance(event, Conversation):
            store.set(worker, conversation=json.encode(event), fork_point=None)
        elif isinstance(event, Usage):
            db.execute(
                "UPDATE workers SET input_tokens = input_tokens + ?,"
                " output_tokens = output_tokens + ?,"
                " cost_usd = coalesce(coalesce(cost_usd, 0) + ?, cost_usd) WHERE id = ?",
                (event.input_tokens, event.output_tokens, event.cost_usd, worker),
            )
        else:
            db.execute(
                "INSERT INTO events (worker, turn, at, event) VALUES (?, ?, ?, ?)",
                (worker, turn, now, json.encode(event)),
            )
        if isinstance(event, FileChange):
            _note_file(store, worker, event.path)


def _note_file(store: Store, worker: str, path: str) -> None:
    with store.db.write() as db:
        if not store.count("files", "worker = ? AND path = ?", worker, path):
            db.execute(
                "UPDATE workers SET files_changed = files_changed + 1 WHERE id = ?", (worker,)
            )
        db.execute("REPLACE INTO files VALUES (?, ?, ?)", (worker, path, time.time()))


def fit_to_keep(event: Event, keys: Secrets) -> Event:
    """All that an agent reports passes through here first."""

    def cleaned(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: keys.redact(storable(value)) if isinstance(value, str) else value
            for name, value in values.items()
        }

    event = replace(event, **cleaned(asdict(event)))
    if isinstance(event, Command):
        return replace(event, output=event.output[-OUTPUT_KEPT:])
    return replace(event, notes=cleaned(event.notes)) if isinstance(event, Conversation) else event
