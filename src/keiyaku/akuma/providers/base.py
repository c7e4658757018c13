"""What the supervisor asks of an agent. Providers answer in the events of `akuma.events`."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

from msgspec import Struct

from keiyaku.akuma.events import Conversation, Event
from keiyaku.akuma.records import Archetype, Birth

Emit = Callable[[Event], None]  # safe to call from any thread
Stream = IO[bytes] | int


class Capabilities(Struct, frozen=True):
    steer: bool = False  # takes a message in the middle of a turn
    fork: bool = False
    native_schema: bool = False  # holds the model to `Prompt.schema` by its own means
    reports_cost: bool = False
    readonly: bool = False  # has a read-only mode of its own


class Prompt(Struct, frozen=True):
    id: str  # a UUID, to be named in `Acknowledged`
    text: str
    schema: dict[str, Any] | None = None  # always of an object, and only with `native_schema`


class Setup(Struct, frozen=True):
    birth: Birth
    argv: tuple[str, ...]  # what `locate` found
    system_prompt: str
    conversation: Conversation | None  # resume this one, or fail: never start afresh


class Launcher(Protocol):
    """The only way in which a provider starts a program."""

    env: Mapping[str, str]  # what the program will see
    scratch: Path  # a directory for files that the program must read

    def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
    ) -> subprocess.Popen[bytes]:
        """Start `argv` in the worker's directory, with `env` added. `terminate` ends all of it."""

    def executable(self, argv: Sequence[str]) -> Path:
        """A program that runs `argv` and its own arguments, for an SDK that starts the agent.

        The SDK must be given `env` and the worker's directory.
        """


class Agent(Protocol):
    """A live conversation. Only `close` may block."""

    def send(self, prompt: Prompt) -> None:
        """Start a turn, which ends in exactly one `Outcome`, even if the agent dies.

        With `steer`, this is also called during a turn. If that turn ends answered or
        interrupted before the prompt is acknowledged, the agent starts another for it.
        """

    def interrupt(self) -> None:
        """Ask for the turn to end. The supervisor uses force if it does not."""

    def close(self) -> None:
        """Let the agent save its state and exit. The supervisor ends whatever is left."""


class Provider(Protocol):
    capabilities: Capabilities

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        """The command that starts the agent, or a refusal that says how to install it.

        This runs in the caller's process, so it imports no SDK.
        """

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent: ...
