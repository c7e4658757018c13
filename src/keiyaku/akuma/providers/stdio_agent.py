"""An agent that talks on its standard streams: its start, its turns one by one, and its end."""

import asyncio
import subprocess
import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress

from keiyaku.akuma.model.events import Conversation, Outcome
from keiyaku.akuma.providers import classify_failure
from keiyaku.akuma.providers.base import Emit, Launcher, Setup
from keiyaku.akuma.providers.saved_login import LoginError, SavedLogin
from keiyaku.akuma.providers.threaded_agent import CLOSE_SECONDS, ThreadedAgent

START_SECONDS = 60.0
# If an agent would wait longer than this to retry, the worker pauses, which needs no process.
LONGEST_RETRY_SECONDS = 60
LAST_WORDS_SECONDS = 1  # How long to wait for the rest of stderr after a failure.
STDERR_BYTES = 2000
MAX_LINE = 256 << 20


class AgentError(Exception):
    """The agent would not or could not do what was asked. The message is fit for the user."""


class StdioAgent(ThreadedAgent):
    name: str
    login_hint: str

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.conversation: Conversation | None = None
        # A conversation gets notes once the agent has taken a prompt. Before that, the agent
        # may have saved nothing to resume.
        if setup.conversation and setup.conversation.notes:
            self.conversation = setup.conversation
        self.stand_ins: dict[str, str] = {}  # Variables that `furnish` has for the program.
        self._started = False
        self._login: SavedLogin | None = None
        self._stderr = b""
        self._process: subprocess.Popen[bytes] | None = None
        super().__init__(setup, launcher, emit)

    def furnish(self) -> None:
        """Hand a confined program its login or key. This may block, and has its own thread."""

    def keep_copy_of(self, login: SavedLogin) -> None:
        self._login = login
        login.keep_copy()

    @abstractmethod
    async def start(self) -> None:
        """Start the program, and open or resume the conversation."""

    @abstractmethod
    async def turn(self) -> Outcome:
        """Run one turn on the first of `prompts`, and on any others that can join it."""

    async def serve(self) -> None:
        if self.setup.birth.mode == "confined":
            await self.run_in_thread(self.furnish)
        await asyncio.wait_for(self.start(), START_SECONDS)
        self._started = True
        while True:
            await self.begin_turn()
            self.end_turn(await self.turn())

    def run_loop(self) -> None:
        super().run_loop()
        if self._process and self._process.stdin:
            self._process.stdin.close()  # This asks the program to exit.

    def close(self) -> None:
        super().close()
        if self._login:
            self._login.close()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(CLOSE_SECONDS)

    def remember(self, conversation: str, **notes: object) -> None:
        """Add to the conversation's notes, and report it if that changed anything."""
        before = self.conversation
        if before:
            notes = before.notes | notes
        self.conversation = Conversation(conversation, notes)
        if self.conversation != before:
            self.emit(self.conversation)

    def failed(self, words: str, status: int | None = None) -> Outcome:
        return classify_failure.outcome(words, status, self.login_hint)

    async def spawn(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        process = self.launcher.spawn(argv, env={**self.stand_ins, **(env or {})})
        self._process = process
        self._stderr_reader = threading.Thread(
            target=self._keep_stderr, args=(process,), daemon=True
        )
        self._stderr_reader.start()
        reader = asyncio.StreamReader(MAX_LINE)
        await self.loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), process.stdout
        )
        pipe, protocol = await self.loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), process.stdin
        )
        return reader, asyncio.StreamWriter(pipe, protocol, None, self.loop)

    def _keep_stderr(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stderr
        for line in process.stderr:
            self._stderr = (self._stderr + line)[-STDERR_BYTES:]

    def explain(self, error: Exception) -> Outcome:
        if isinstance(error, LoginError):
            return Outcome("failed", str(error), "login")
        words = self._describe(error)
        if self._started:
            return Outcome("failed", f"{self.name} stopped: {words}", "agent")
        outcome = self.failed(f"{self.name} did not start: {words}")
        if outcome.failure == "login":
            return outcome
        if self.conversation:
            hint = "If its conversation is lost, call a new worker."
            return Outcome("failed", f"{self.name} could not resume: {words}\n{hint}", "resume")
        hint = f"Check the archetype, and that `{self.setup.argv[0]}` runs in a terminal."
        return Outcome("failed", f"{self.name} did not start: {words}\n{hint}", "start")

    def _describe(self, error: Exception) -> str:
        if isinstance(error, AgentError):
            return str(error)
        if self._process:
            self._stderr_reader.join(LAST_WORDS_SECONDS)
        stderr = self._stderr.decode(errors="replace").strip()
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {START_SECONDS:g} seconds\n{stderr}".strip()
        if isinstance(error, ConnectionError):
            return stderr or "it exited without a word"
        return f"{error}\n{stderr}".strip()


def as_text(prompt: str) -> str:
    """Put an invisible character before a leading slash.

    Agents take a leading slash for a command, and OpenCode drops one that it does not know.
    """
    if prompt.lstrip().startswith("/"):
        return f"\N{WORD JOINER}{prompt}"
    return prompt
