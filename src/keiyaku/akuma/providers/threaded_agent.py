"""The thread and the queue of prompts that stand between the supervisor and a live agent."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar
from uuid import uuid4

from keiyaku.akuma.model.events import Outcome, PermissionRequest
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.system.threads import in_background

CLOSE_SECONDS = 3
Value = TypeVar("Value")


class ThreadedAgent(ABC):
    """An `Agent` whose work runs on an event loop, on a thread of its own.

    The supervisor calls `send`, `interrupt` and `permit`, which must not block. Each hands a
    small change to the loop. The subclass waits for those changes in `serve`, and needs no lock,
    because its state changes only on the loop.

    `__init__` starts the thread, so a subclass calls it last.
    """

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.setup = setup
        self.launcher = launcher
        self.emit = emit
        self.prompts: deque[Prompt] = deque()  # These have not been passed to the agent yet.
        self.in_turn = False
        self.interrupted = False  # The supervisor has asked for the current turn to end.
        self.loop = asyncio.new_event_loop()
        self._permissions: dict[str, bool] = {}
        self._changed = asyncio.Event()
        self._main = self.loop.create_task(self._serve_or_report())
        self._thread = threading.Thread(target=self.run_loop, daemon=True)
        self._thread.start()

    @abstractmethod
    async def serve(self) -> None:
        """Run turns until `close` cancels this."""

    @abstractmethod
    def explain(self, error: Exception) -> Outcome:
        """The outcome to report when `serve` has raised `error`."""

    # The supervisor calls the next four methods, from its own thread.

    def send(self, prompt: Prompt) -> None:
        self.call_soon(partial(self.prompts.append, prompt))

    def interrupt(self) -> None:
        self.call_soon(self._note_interrupt)

    def permit(self, request: str, allowed: bool) -> None:
        self.call_soon(partial(self._permissions.update, {request: allowed}))

    def close(self) -> None:
        self.call_soon(self._main.cancel)
        self._thread.join(CLOSE_SECONDS)

    def call_soon(self, change: Callable[[], object]) -> None:
        """Have the loop make a change, and wake whoever waits for it. Any thread may call this."""
        with suppress(RuntimeError):  # The loop has closed, and has reported why.
            self.loop.call_soon_threadsafe(change)
            self.loop.call_soon_threadsafe(self.wake)

    def wake(self) -> None:
        """Make each `wait_until` test its condition again."""
        self._changed.set()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition. Whatever could make it true must call `wake`."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def begin_turn(self) -> None:
        """Wait until there is a prompt."""
        await self.wait_until(lambda: self.prompts)
        self.in_turn = True

    def end_turn(self, outcome: Outcome) -> None:
        self.in_turn = False
        self.interrupted = False
        self.emit(outcome)

    async def ask_permission(self, action: str, *, interruptible: bool = True) -> bool | None:
        """Whether a person allows `action`, or None if the turn is interrupted first."""
        request = str(uuid4())
        self.emit(PermissionRequest(request, action))
        await self.wait_until(
            lambda: request in self._permissions or (interruptible and self.interrupted)
        )
        return self._permissions.pop(request, None)

    def start_in_thread(self, work: Callable[[], Value]) -> Future[Value]:
        """Start work that blocks. Its end wakes the loop, and nothing has to wait for it."""
        result = in_background(work)
        result.add_done_callback(lambda _: self.call_soon(self.wake))
        return result

    async def run_in_thread(self, work: Callable[[], Value]) -> Value:
        result = self.start_in_thread(work)
        await self.wait_until(result.done)
        return result.result()

    def run_loop(self) -> None:
        """The whole life of the thread."""
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_until_complete(self._main)

    async def _serve_or_report(self) -> None:
        try:
            await self.serve()
        except Exception as error:  # Whatever went wrong, the turn must have its outcome.
            self.emit(self.explain(error))

    def _note_interrupt(self) -> None:
        # An interrupt that comes just after its turn has ended must not end the next turn.
        self.interrupted = self.in_turn or bool(self.prompts)
