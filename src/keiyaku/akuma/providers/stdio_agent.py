"""An agent that talks on its standard streams: its start, its turns one by one, and its end."""

import asyncio
import subprocess
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from keiyaku.akuma.model.events import Conversation, Outcome
from keiyaku.akuma.providers import classify_failure
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup

START_SECONDS = 60.0
PATIENCE_SECONDS = 60  # A longer wait for a retry is a pause, and needs no process.
CLOSE_SECONDS = 3
LAST_WORDS_SECONDS = 1
MAX_LINE = 256 << 20

Json = dict[str, Any]


class Rebuff(Exception):
    """The agent said no, in these words."""


class Dialogue(ABC):
    """Subclasses run wholly on one event loop, on a thread of its own."""

    name: str
    login_hint: str

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.setup, self.launcher, self.emit = setup, launcher, emit
        # Until it has taken a prompt, an agent may have saved nothing to resume.
        known = setup.conversation
        self.conversation = known if known and known.notes else None
        self.prompts: deque[Prompt] = deque()
        self.interrupted = False
        self.loop = asyncio.new_event_loop()
        self._in_turn = False
        self._news = asyncio.Event()
        self._stderr = b""
        self._process: subprocess.Popen[bytes] | None = None
        self._main = self.loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @abstractmethod
    async def start(self) -> None:
        """Start the program, and open or resume the conversation."""

    @abstractmethod
    async def turn(self) -> Outcome:
        """Run one turn on the first of `prompts`, and on any others that can join it."""

    def send(self, prompt: Prompt) -> None:
        self.soon(lambda: self.prompts.append(prompt))

    def interrupt(self) -> None:
        def note() -> None:
            self.interrupted = self._in_turn or bool(self.prompts)

        self.soon(note)

    def close(self) -> None:
        self.soon(self._main.cancel)
        self._thread.join(CLOSE_SECONDS)
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(CLOSE_SECONDS)

    def soon(self, change: Callable[[], object]) -> None:
        """Make a change from any thread."""
        with suppress(RuntimeError):  # the loop has closed, and reported why
            self.loop.call_soon_threadsafe(change)
            self.loop.call_soon_threadsafe(self.stir)

    def stir(self) -> None:
        self._news.set()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition. Whatever could make it true calls `stir`."""
        while not condition():
            self._news.clear()
            await self._news.wait()

    def remember(self, conversation: str, **notes: object) -> None:
        before = self.conversation
        self.conversation = Conversation(conversation, (before.notes if before else {}) | notes)
        if self.conversation != before:
            self.emit(self.conversation)

    def failed(self, words: str, status: int | None = None) -> Outcome:
        return classify_failure.outcome(words, status, self.login_hint)

    async def spawn(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        process = self._process = self.launcher.spawn(argv, env=env)
        self._listener = threading.Thread(target=self._keep_stderr, args=(process,), daemon=True)
        self._listener.start()
        reader = asyncio.StreamReader(MAX_LINE)
        await self.loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), process.stdout
        )
        pipe, protocol = await self.loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), process.stdin
        )
        return reader, asyncio.StreamWriter(pipe, protocol, None, self.loop)

    def _keep_stderr(self, process: subprocess.Popen[bytes]) -> None:
        for line in process.stderr or ():
            self._stderr = (self._stderr + line)[-2000:]

    def _run(self) -> None:
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_until_complete(self._main)
        if self._process and self._process.stdin:
            self._process.stdin.close()  # which asks it to exit

    async def _serve(self) -> None:
        try:
            await asyncio.wait_for(self.start(), START_SECONDS)
        except Exception as error:  # Whatever it is, the turn must end.
            return self.emit(self._false_start(error))
        try:
            while True:
                await self.until(lambda: self.prompts)
                self._in_turn = True
                outcome = await self.turn()
                self._in_turn = self.interrupted = False
                self.emit(outcome)
        except Exception as error:
            self.emit(Outcome("failed", f"{self.name} stopped: {self._words(error)}", "agent"))

    def _false_start(self, error: Exception) -> Outcome:
        words = self._words(error)
        if (outcome := self.failed(f"{self.name} did not start: {words}")).failure == "login":
            return outcome
        if self.conversation:
            hint = "If its conversation is lost, call a new worker."
            return Outcome("failed", f"{self.name} could not resume: {words}\n{hint}", "resume")
        hint = f"Check the archetype, and that `{self.setup.argv[0]}` runs in a terminal."
        return Outcome("failed", f"{self.name} did not start: {words}\n{hint}", "start")

    def _words(self, error: Exception) -> str:
        if isinstance(error, Rebuff):
            return str(error)
        if self._process:
            self._listener.join(LAST_WORDS_SECONDS)
        said = self._stderr.decode(errors="replace").strip()
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {START_SECONDS:g} seconds\n{said}".strip()
        if isinstance(error, ConnectionError):
            return said or "it exited without a word"
        return f"{error}\n{said}".strip()


def as_text(prompt: str) -> str:
    """Agents take a leading slash for a command, and OpenCode drops one that it does not know."""
    return f"\N{WORD JOINER}{prompt}" if prompt.lstrip().startswith("/") else prompt
