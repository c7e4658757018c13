"""A worker's messages.

Each is stored once and handed to the agent in order. It counts as delivered only when the agent
has acknowledged it.
"""

import time

from msgspec import Struct, json

from keiyaku.akuma.model import schemas
from keiyaku.akuma.model.records import Message
from keiyaku.akuma.model.schemas import JsonSchema
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import PROMPT_LIMIT, check_size

FIRST = ""  # The key of the prompt that came with a worker's birth. No caller's key is empty.


class OwnedTurn(Struct, frozen=True):
    worker: str
    turn: int | None  # None if the owner's message never reached a turn.


def check(prompt: str | None, schema: JsonSchema | None, key: str | None) -> None:
    """Refuse a message that could not be sent, before anything is stored."""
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


def post(
    store: WorkerStore,
    worker: str,
    text: str,
    *,
    key: str | None = None,
    schema: JsonSchema | None = None,
    steers: bool = False,
    interrupt: bool = False,
    owner: str | None = None,
) -> int:
    """Store a message, unless one has its key. The sender must then wake the worker."""
    stored_schema = None
    if schema is not None:
        stored_schema = json.encode(schema)
    with store.db.write() as db:
        earlier = store.message_with_key(worker, key)
        if earlier:
            return earlier.id
        current = store.worker(worker)
        interrupted_turn = None
        if interrupt:
            interrupted_turn = current.turn
            steers = False
        elif schema is not None and current.life in ("running", "paused"):
            raise Refused(
                "busy",
                f"{worker} is busy, and a prompt with a schema needs a turn of its own",
                f"keiyaku wait {worker}, or add --interrupt",
            )
        db.execute("UPDATE messages SET held = 0 WHERE worker = ? AND state = 'pending'", (worker,))
        inserted = db.execute(
            "INSERT INTO messages (worker, key, steers, interrupts, at, host, schema, text)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (worker, key, steers, interrupted_turn, time.time(), owner, stored_schema, text),
        )
        assert inserted.lastrowid is not None
        return inserted.lastrowid


def withdraw(store: WorkerStore, owner: str) -> list[OwnedTurn]:
    """Take back an owner's pending messages. Returns where all of its messages went."""
    with store.db.write() as db:
        db.execute(
            "UPDATE messages SET state = 'withdrawn' WHERE host = ? AND state = 'pending'", (owner,)
        )
        rows = db.execute("SELECT DISTINCT worker, turn FROM messages WHERE host = ?", (owner,))
        return [OwnedTurn(worker, turn) for worker, turn in rows]


def restore_if_withdrawn(store: WorkerStore, message: Message, owner: str | None) -> None:
    """Make a withdrawn message pending again. No agent has seen it, so nothing is repeated."""
    if message.state != "withdrawn":
        return
    with store.db.write() as db:
        db.execute(
            "UPDATE messages SET state = 'pending', held = 0, host = ?"
            " WHERE id = ? AND state = 'withdrawn'",
            (owner, message.id),
        )


def hand_over(store: WorkerStore, message: int, turn: int) -> None:
    """Call this before the agent can see the message, so that a crash never sends it twice."""
    with store.db.write() as db:
        db.execute("UPDATE messages SET state = 'sent', turn = ? WHERE id = ?", (turn, message))


def acknowledge(store: WorkerStore, message: int) -> None:
    with store.db.write() as db:
        db.execute("UPDATE messages SET state = 'delivered' WHERE id = ?", (message,))


def mark_uncertain(store: WorkerStore, worker: str) -> None:
    """The agent is gone, and may or may not have read the messages that it never acknowledged."""
    with store.db.write() as db:
        db.execute(
            "UPDATE messages SET state = 'uncertain' WHERE worker = ? AND state = 'sent'", (worker,)
        )


def hold(store: WorkerStore, worker: str) -> None:
    """Keep the pending messages, but do not let them wake the worker until another one comes."""
    with store.db.write() as db:
        db.execute("UPDATE messages SET held = 1 WHERE worker = ? AND state = 'pending'", (worker,))
