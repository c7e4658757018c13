"""Waiting for workers. A waiter is woken by each change."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct, json

from keiyaku.akuma.model.events import Activity
from keiyaku.akuma.model.records import Life, Message, Pause, Turn, Worker
from keiyaku.akuma.store import pauses
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.system.bell import Listener
from keiyaku.system.units import Deadline

CRASH_CHECK_SECONDS = 0.5  # A supervisor that dies cannot ring.
CUT_SHORT = {
    "killed": "it was killed before it answered",
    "crashed": "it crashed before it answered",
    "interrupted": "another message interrupted it before it answered",
    "hung": "one of its processes would not stop",
}

Reason = Literal["answered", "failed", "invalid-output", "paused", "timeout"]


class Result(Struct, frozen=True):
    """What became of one prompt."""

    id: str
    life: Life
    reason: Reason
    turn: int | None = None
    answer: Any = None
    structured: bool = False  # The answer is a value of the schema, not text.
    error: str | None = None
    failure: str | None = None  # Why it failed: a key of CUT_SHORT, or an `events.Failure`.
    pause: Pause | None = None

    @property
    def cut_short(self) -> bool:
        """It failed through no fault of the agent's, so asking again may well succeed."""
        return self.failure in CUT_SHORT


def watch(store: Store, workers: Sequence[str], timeout: float | None) -> Iterator[list[Worker]]:
    """The workers as they are now, and again after each change, until the time is up."""
    deadline = Deadline(timeout)
    with Listener(store.bell(workers[0] if len(workers) == 1 else None)) as changes:
        while True:
            yield [lifecycle.observe(store, store.worker(worker)) for worker in workers]
            if deadline.passed:
                return
            changes.wait(deadline.left(CRASH_CHECK_SECONDS))


def result(
    store: Store, message: Message, timeout: float | None, report: Callable[[Activity], None]
) -> Result:
    """Wait for the turn that takes `message`, reporting what the worker does in it."""
    first = store.turn(message.worker, message.turn) if message.turn else None
    seen, over_already = 0, bool(first and first.ending)
    for _ in watch(store, [message.worker], timeout):
        message = store.message(message.id)
        turn = store.turn(message.worker, message.turn) if message.turn else None
        if turn and not over_already:
            for entry in store.entries(message.worker, turn.number, after=seen):
                report(entry.event)
                seen = entry.id
        if outcome := _outcome(store.worker(message.worker), message, turn):
            return outcome
    worker = store.worker(message.worker)
    return Result(worker.id, worker.life, "timeout", message.turn)


def _outcome(worker: Worker, message: Message, turn: Turn | None) -> Result | None:
    def ended(reason: Reason, **more: Any) -> Result:
        return Result(worker.id, worker.life, reason, message.turn, **more)

    if turn is None or turn.ending is None:
        if message.state == "withdrawn":
            return ended("failed", error="its host closed before its turn came", failure="killed")
        if worker.life == "paused" and worker.pause:
            return ended("paused", error=pauses.describe(worker.pause), pause=worker.pause)
        if worker.life == "hung":
            return ended("failed", error=CUT_SHORT["hung"], failure="hung")
        if message.held and not worker.stopping:
            cause = "crashed" if worker.rest == "untidy" else "killed"
            words = f"{CUT_SHORT[cause]}; the prompt is kept, and goes with the next message"
            return ended("failed", error=words, failure=cause)
        return None
    if turn.ending == "answered":
        answer = turn.text if message.schema is None else json.decode(turn.text)
        return ended("answered", answer=answer, structured=message.schema is not None)
    if turn.ending == "invalid-output":
        return ended("invalid-output", error=turn.text)
    if turn.ending == "failed":
        return ended("failed", error=turn.text, failure=turn.failure)
    words = ": ".join(filter(None, [CUT_SHORT[turn.ending], turn.text]))
    return ended("failed", error=words, failure=turn.ending)
