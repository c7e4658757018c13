"""What the supervisor asks of an agent. Providers answer in the events of `akuma.model.events`."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

from msgspec import Struct

from keiyaku.akuma.model.events import Conversation, Event
from keiyaku.akuma.model.records import Archetype, Birth

Emit = Callable[[Event], None]  # Any thread may call it.
Stream = IO[bytes] | int


class Capabilities(Struct, frozen=True):
    steer: bool = False  # It takes a message in the middle of a turn.
    fork: bool = False  # It can start a new conversation from the end of an earlier turn.
    native_schema: bool = False  # It holds the model to `Prompt.schema` by its own means.
    reports_cost: bool = False
    readonly: bool = False  # It has a read-only mode of its own.
    asks: bool = False  # It can be made to ask before it acts. If not, it never runs `guarded`.
    reports_tokens: bool = False
    # It runs a command that the user wrote, so it may run unconfined without asking.
    runs_users_command: bool = False
    # Keiyaku itself calls the model and runs its commands, so they never need the key to the model.
    has_own_tools: bool = False


class Footprint(Struct, frozen=True):
    """What an agent needs of the user's home and variables. The sandbox hides the rest.

    Paths are absolute. One that does not exist is ignored, unless it is in `private`.
    """

    # Globs for the variables that hold the agent's keys, which are otherwise withheld.
    variables: tuple[str, ...] = ()
    # Directories that are replaced by ones that belong to the worker. See `Launcher.own`.
    private: tuple[Path, ...] = ()
    # The user's real settings and hooks. They may lie inside a private directory.
    readonly: tuple[Path, ...] = ()
    # Logins that the agent reads, and cannot write. It can read all of one, so a provider whose
    # login has a refresh token hands in a copy without it instead. See `Launcher.put`.
    shared: tuple[Path, ...] = ()
    # The names of the agent's settings in a working directory, which are kept read-only.
    in_project: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()  # URLs of its model service, which it can always reach
    # The names of variables that a confined program never gets, even if `variables`, the user's
    # settings or its archetype name them. The provider finds them in `Launcher.user_env`.
    withheld: tuple[str, ...] = ()
    # Shell commands in the user's own settings, never a project's. What they name can be read.
    commands: tuple[str, ...] = ()
    # The user's Markdown files, or directories of them, whose `@path` imports can be read.
    instructions: tuple[Path, ...] = ()
    # The user's logins and transcripts in `private`, which no command, import or link opens.
    hidden: tuple[Path, ...] = ()
    # What the agent reads in the place of files in `readonly`, such as settings less their keys.
    rewritten: Mapping[Path, bytes] = {}
    listens: bool = False  # It serves a port for its own use, even with no network.


class Prompt(Struct, frozen=True):
    id: str  # A UUID, which the agent names in `Acknowledged`.
    text: str
    # The schema of the answer, which is always an object. It is set only with `native_schema`.
    schema: dict[str, Any] | None = None
    # If this is set, the prompt begins a new goal, which requires this evidence.
    goal: tuple[str, ...] | None = None


class Setup(Struct, frozen=True):
    birth: Birth
    argv: tuple[str, ...]  # The command that `Provider.locate` found.
    system_prompt: str
    conversation: Conversation | None  # The agent must resume this or fail, and never start afresh.
    # Fork `conversation` at this `Outcome.fork_point`, and report the new one. The parent's
    # `Launcher.state` has been copied to this worker's.
    fork_point: str | None = None
    # What is left of the budget, for an agent that can stop itself in the middle of a turn.
    budget_usd: float | None = None


class Launcher(Protocol):
    """The only way in which a provider starts a program."""

    env: Mapping[str, str]  # The environment that the program will see.
    # The caller's environment, with the archetype's over it: the real home, and every secret.
    user_env: Mapping[str, str]
    port: int  # The one to serve, with `Footprint.listens`. If it is 0, any that is free will do.
    scratch: Path  # A directory for files that the program must read.
    state: Path  # A directory that lasts for the worker's life, and that the program may write.

    def own(self, private: Path) -> Path:
        """Where this process finds what the program sees at a path in `Footprint.private`."""

    def put(self, path: Path, content: bytes) -> None:
        """Give a confined program this in the place of the user's file at `path`.

        The path is in `Footprint.private` or the home. Any thread may call this at any time: the
        file is replaced whole, and no link that the program has left is followed.
        """

    def route(self, url: str, key: str) -> tuple[str, str]:
        """The base URL and the key to give the program, so that it never holds the real `key`.

        The sandbox's proxy swaps the real one in. With no proxy, both come back as they are.
        """

    def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        confined: bool = True,  # False only for one action that a person has approved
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

    def permit(self, request: str, allowed: bool) -> None:
        """Answer a `PermissionRequest`, on which the agent has been waiting. Only with `asks`."""

    def close(self) -> None:
        """Let the agent save its state and exit. The supervisor ends whatever is left."""


class Provider(Protocol):
    capabilities: Capabilities

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        """The command that starts the agent, or a refusal that says how to install it.

        This runs in the caller's process, so it imports no SDK.
        """

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        """What the agent needs. `env` is the caller's environment, with the archetype's over it."""

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        """Who pays, such as "API key in $ANTHROPIC_API_KEY" or "subscription login". No secret."""

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent: ...
