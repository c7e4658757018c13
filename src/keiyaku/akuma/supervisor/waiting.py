"""Waiting for workers. A waiter is woken by each change."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct, json

from keiyaku.akuma.model.events import Activity
from keiyaku.akuma.model.records import Life, Message, Pause, Turn, Worker
from keiyaku.akuma.store import pauses
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.system.bell import Listener
from keiyaku.system.units import Deadline

CRASH_CHECK_SECONDS = 0.5  # A supervisor that dies rings no bell, so waiters also look.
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


def watch(
    store: WorkerStore, workers: Sequence[str], timeout: float | None
) -> Iterator[list[Worker]]:
    """The workers as they are now, and again after each change, until the time is up."""
    deadline = Deadline(timeout)
    bell = store.bell()
    if len(workers) == 1:
        bell = store.bell(workers[0])  # It rings for each event too, and for no other worker.
    with Listener(bell) as changes:
        while True:
            yield [lifecycle.observe(store, store.worker(worker)) for worker in workers]
            if deadline.passed:
                return
            changes.wait(deadline.left(CRASH_CHECK_SECONDS))


def result(
    store: WorkerStore, message: Message, timeout: float | None, report: Callable[[Activity], None]
) -> Result:
    """Wait for the turn that takes `message`, reporting what the worker does in it."""
    turn = store.turn_of(message)
    had_ended = turn is not None and turn.ending is not None
    last_reported = 0
    for _ in watch(store, [message.worker], timeout):
        message = store.message(message.id)
        turn = store.turn_of(message)
        if turn and not had_ended:
            for entry in store.entries(message.worker, turn.number, after=last_reported):
                report(entry.event)
                last_reported = entry.id
        found = _result_so_far(store.worker(message.worker), message, turn)
        if found:
            return found
    worker = store.worker(message.worker)
    return Result(worker.id, worker.life, "timeout", message.turn)


def _result_so_far(worker: Worker, message: Message, turn: Turn | None) -> Result | None:
    if turn is None or turn.ending is None:
        return _result_without_ending(worker, message)
    if turn.ending == "answered":
        if message.schema is None:
            return Result(worker.id, worker.life, "answered", turn.number, turn.text)
        answer = json.decode(turn.text)
        return Result(worker.id, worker.life, "answered", turn.number, answer, structured=True)
    if turn.ending == "invalid-output":
        return Result(worker.id, worker.life, "invalid-output", turn.number, error=turn.text)
    if turn.ending == "failed":
        return _failed(worker, message, turn.failure, turn.text)
    words = CUT_SHORT[turn.ending]
    if turn.text:
        words += f": {turn.text}"
    return _failed(worker, message, turn.ending, words)


def _result_without_ending(worker: Worker, message: Message) -> Result | None:
    """Why to stop waiting for a turn that has not ended. None means that it is worth waiting."""
    if message.state == "withdrawn":
        return _failed(worker, message, "killed", "its host closed before its turn came")
    if worker.life == "paused" and worker.pause:
        why = pauses.describe(worker.pause)
        return Result(worker.id, worker.life, "paused", message.turn, error=why, pause=worker.pause)
    if worker.life == "hung":
        return _failed(worker, message, "hung", CUT_SHORT["hung"])
    if message.held and not worker.stopping:
        cause = "crashed" if worker.rest == "untidy" else "killed"
        words = f"{CUT_SHORT[cause]}; the prompt is kept, and goes with the next message"
        return _failed(worker, message, cause, words)
    return None


def _failed(worker: Worker, message: Message, failure: str | None, error: str) -> Result:
    return Result(worker.id, worker.life, "failed", message.turn, error=error, failure=failure)
