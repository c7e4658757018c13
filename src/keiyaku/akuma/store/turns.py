"""Recording turns, and what happens in them."""

import time
from typing import Any

from msgspec import json
from msgspec.structs import asdict, replace

from keiyaku.akuma.model import prices
from keiyaku.akuma.model.events import Activity, Command, Conversation, Event, FileChange, Usage
from keiyaku.akuma.model.records import Ending, Life
from keiyaku.akuma.store import budgets
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.system.secrets import Secrets
from keiyaku.system.text import storable

OUTPUT_KEPT = 64 << 10
LIFE_AFTER: dict[Ending, Life] = {
    "answered": "asleep",
    "interrupted": "asleep",
    "invalid-output": "asleep",
    "failed": "stranded",
    "killed": "killed",
    "crashed": "untidy",
}


def begin_turn(store: WorkerStore, worker: str) -> int:
    """Returns its number. A message that the agent has yet to acknowledge moves to this turn."""
    with store.db.write() as db:
        number = store.turn_count(worker) + 1
        now = time.time()
        db.execute(
            "INSERT INTO turns (worker, number, started_at) VALUES (?, ?, ?)", (worker, number, now)
        )
        db.execute("UPDATE workers SET turn = ?, active_at = ? WHERE id = ?", (number, now, worker))
        db.execute(
            "UPDATE messages SET turn = ? WHERE worker = ? AND state = 'sent'", (number, worker)
        )
    return number


def end_turn(
    store: WorkerStore,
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
        db.execute(
            "UPDATE workers SET turn = NULL, pause = NULL, resume = NULL, retries = 0,"
            " rest = ?, active_at = ? WHERE id = ?",
            (LIFE_AFTER[ending], now, worker),
        )
        # A permission request, or an approval that was not used, ends with its turn.
        db.execute(
            "UPDATE requests SET state = 'closed'"
            " WHERE worker = ? AND state IN ('open', 'approved', 'denied')",
            (worker,),
        )


def record(
    store: WorkerStore, worker: str, turn: int, event: Activity | Usage | Conversation
) -> None:
    priced = None
    if isinstance(event, Usage):
        priced = _price(store, worker, event)  # This may be slow, so no transaction is open.
    now = time.time()
    with store.change(worker, life=False), store.db.write() as db:
        db.execute("UPDATE workers SET active_at = ? WHERE id = ?", (now, worker))
        if isinstance(event, Conversation):
            store.set_conversation(worker, event)
        elif isinstance(event, Usage):
            guessed = 0.0
            if priced is None:
                guessed = prices.at(prices.FLAT_RATE, event)
            db.execute(
                "UPDATE workers SET guessed_usd = guessed_usd + ?,"
                " priced_usd = coalesce(coalesce(priced_usd, 0) + ?, priced_usd) WHERE id = ?",
                (guessed, priced, worker),
            )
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


def _price(store: WorkerStore, id: str, usage: Usage) -> float | None:
    """Each report is priced by itself, since a long request may cost more for each token."""
    if usage.cost_usd or not (usage.input_tokens or usage.output_tokens):
        return None
    worker = store.worker(id)
    if worker.cost_usd or (usage.cost_follows and not budgets.tightest(store, worker)):
        return None  # Nobody would read it.
    return prices.of(usage, worker.birth.archetype)


def _note_file(store: WorkerStore, worker: str, path: str) -> None:
    with store.db.write() as db:
        known = store.db.query("SELECT 1 FROM files WHERE worker = ? AND path = ?", worker, path)
        if not known:
            db.execute(
                "UPDATE workers SET files_changed = files_changed + 1 WHERE id = ?", (worker,)
            )
        db.execute("REPLACE INTO files VALUES (?, ?, ?)", (worker, path, time.time()))


def sanitize(event: Event, secrets: Secrets) -> Event:
    """Redact secrets, mend text that cannot be stored, and cut long output.

    Everything that an agent reports passes through here first.
    """
    event = replace(event, **_sanitize_strings(asdict(event), secrets))
    if isinstance(event, Command):
        return replace(event, output=event.output[-OUTPUT_KEPT:])
    if isinstance(event, Conversation):
        return replace(event, notes=_sanitize_strings(event.notes, secrets))
    return event


def _sanitize_strings(values: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    cleaned = dict(values)
    for name, value in values.items():
        if isinstance(value, str):
            cleaned[name] = secrets.redact(storable(value))
    return cleaned
