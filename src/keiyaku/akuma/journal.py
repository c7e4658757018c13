"""Recording turns, and what happens in them."""

import time

from msgspec import json
from msgspec.structs import replace

from keiyaku.akuma.events import Activity, Command, Conversation, FileChange, Usage
from keiyaku.akuma.records import Ending, Life
from keiyaku.akuma.store import Store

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
                (worker, turn, now, json.encode(_kept(event))),
            )
        if isinstance(event, FileChange):
            _note_file(store, worker, storable(event.path))


def _note_file(store: Store, worker: str, path: str) -> None:
    with store.db.write() as db:
        if not store.count("files", "worker = ? AND path = ?", worker, path):
            db.execute(
                "UPDATE workers SET files_changed = files_changed + 1 WHERE id = ?", (worker,)
            )
        db.execute("REPLACE INTO files VALUES (?, ?, ?)", (worker, path, time.time()))


def _kept(event: Activity) -> Activity:
    if isinstance(event, Command):
        event = replace(event, output=event.output[-OUTPUT_KEPT:])
    fields = {name: getattr(event, name) for name in event.__struct_fields__}
    return replace(event, **{k: storable(v) for k, v in fields.items() if isinstance(v, str)})


def storable(text: str) -> str:
    """An agent that cuts UTF-16 text short leaves half a character, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()
