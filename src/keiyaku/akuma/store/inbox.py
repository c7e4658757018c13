"""A worker's messages: stored once, handed over in order, delivered on the agent's word."""

import time

from msgspec import json

from keiyaku.akuma.model import schemas
from keiyaku.akuma.model.records import Message
from keiyaku.akuma.model.schemas import JsonSchema
from keiyaku.akuma.store.database import Store
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import PROMPT_LIMIT, check_size

FIRST = ""  # The key of the prompt that came with a worker's birth. No caller's key is empty.


def check(prompt: str | None, schema: JsonSchema | None, key: str | None) -> None:
    if key == "":
        raise Usage("usage", "a key cannot be empty")
    if prompt is None:
        if schema is not None:
            raise Refused("no-prompt", "a schema needs a prompt to answer")
        return
    if not prompt.strip():
        raise Refused("no-prompt", "the prompt is empty")
    check_size(len(prompt.encode()), "the prompt", PROMPT_LIMIT)
    if schema is not None:
        schemas.check(schema)


def keyed(store: Store, worker: str, key: str | None) -> Message | None:
    return next(iter(store.messages("worker = ? AND key = ?", worker, key)), None)


def post(
    store: Store,
    worker: str,
    text: str,
    *,
    key: str | None = None,
    schema: JsonSchema | None = None,
    steers: bool = False,
    interrupt: bool = False,
    host: str | None = None,
) -> int:
    """Store a message, unless one has its key. The sender must then wake the worker."""
    with store.db.write() as db:
        if earlier := keyed(store, worker, key):
            return earlier.id
        now = store.worker(worker)
        if schema is not None and now.life in ("running", "paused") and not interrupt:
            raise Refused(
                "busy",
                f"{worker} is busy, and a prompt with a schema needs a turn of its own",
                f"keiyaku wait {worker}, or add --interrupt",
            )
        db.execute("UPDATE messages SET held = 0 WHERE worker = ? AND state = 'pending'", (worker,))
        shape = None if schema is None else json.encode(schema)
        interrupts = now.turn if interrupt else None
        row = db.execute(
            "INSERT INTO messages (worker, key, steers, interrupts, at, host, schema, text)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (worker, key, steers and not interrupt, interrupts, time.time(), host, shape, text),
        ).fetchone()
        return int(row[0])


def revive(store: Store, message: Message, host: str | None) -> None:
    """Send after all what a host took back. No agent has seen it, so this repeats nothing."""
    if message.state == "withdrawn":
        with store.db.write() as db:
            db.execute(
                "UPDATE messages SET state = 'pending', held = 0, host = ?"
                " WHERE id = ? AND state = 'withdrawn'",
                (host, message.id),
            )


def first(store: Store, worker: str) -> Message | None:
    due = store.messages("worker = ? AND state = 'pending' AND NOT held", worker, limit=1)
    return next(iter(due), None)


def opener(store: Store, worker: str, turn: int) -> Message:
    """The message that a turn answers."""
    return store.messages("worker = ? AND turn = ?", worker, turn, limit=1)[0]


def interrupts(store: Store, worker: str, turn: int) -> bool:
    where = "worker = ? AND state = 'pending' AND interrupts = ?"
    return store.count("messages", where, worker, turn) > 0


def hand_over(store: Store, message: int, turn: int) -> None:
    """Comes before the agent can see the message, so that a crash never sends it twice."""
    with store.db.write() as db:
        db.execute("UPDATE messages SET state = 'sent', turn = ? WHERE id = ?", (turn, message))


def acknowledge(store: Store, message: int) -> None:
    with store.db.write() as db:
        db.execute("UPDATE messages SET state = 'delivered' WHERE id = ?", (message,))


def hold(store: Store, worker: str) -> None:
    """Keep the pending messages, but let them wake nobody until another one comes."""
    with store.db.write() as db:
        db.execute("UPDATE messages SET held = 1 WHERE worker = ? AND state = 'pending'", (worker,))
