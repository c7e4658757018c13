"""The frozen values that describe a worker.

`Archetype`, `Birth` and `Pause` are stored as JSON, so the names of their fields are format.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from keiyaku.akuma.model.events import Activity, Conversation
from keiyaku.sandbox.model import Mode

Life = Literal["running", "paused", "asleep", "killed", "stranded", "untidy", "hung"]
Ending = Literal["answered", "failed", "invalid-output", "interrupted", "killed", "crashed"]
MessageState = Literal["pending", "sent", "delivered", "uncertain", "withdrawn"]


Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Price(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """In dollars for a million tokens. Cached tokens cost as other input, unless it says."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Archetype(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """A recipe for workers. All but `name` and `body` are keys of its file."""

    name: str
    provider: str
    body: str = ""
    description: str = ""
    model: str | None = None
    price: Price | None = None
    effort: str | None = None
    readonly: bool = False
    allowed: tuple[str, ...] | None = None
    writable: tuple[str, ...] = ()
    env: dict[Annotated[str, Meta(pattern="^[^=]+$")], str] = {}
    command: tuple[str, ...] = ()
    base_url: str | None = None
    api_key_env: str | None = None
    network: Literal["enabled", "disabled"] | tuple[str, ...] = "enabled"
    require: tuple[str, ...] = ()  # the evidence that its first goal needs
    context_tokens: Annotated[int, Meta(ge=1000)] = 32_000
    image_base_url: str | None = None
    image_model: str | None = None
    system_prompt_mode: Literal["append", "replace"] = "append"
    # No file can set this. A stranger wrote `command`, so its words open no file to the worker.
    untrusted: bool = False


class CarriedArchetype(Struct, frozen=True):
    """A project's archetype, on its way to a temporary World."""

    text: str
    trusted: bool


class Birth(Struct, frozen=True, kw_only=True):
    """Configuration and permissions, fixed for life."""

    archetype: Archetype
    workdir: str
    actions: tuple[str, ...]
    mode: Mode
    writable: tuple[str, ...] = ()
    readonly: bool = False
    bare: bool = False
    contract: str | None = None
    # Which repository `contract` is in. Older versions did not record it, and their workers
    # count for a contract of that name in any repository.
    contract_repository: str | None = None
    budget_usd: float | None = None  # as first given: see `Worker.budget_usd`
    parent: str | None = None
    forked_from: str | None = None
    forked_at: int | None = None  # a turn of `forked_from`


class Pause(Struct, frozen=True):
    """Why a turn is waiting. The turn stays open, so whoever asked can still get the answer."""

    kind: Literal["permission", "usage-limit", "budget"]
    words: str
    request: int | None = None
    until: float | None = None


class Worker(Struct, frozen=True):
    id: str
    alias: str | None
    birth: Birth
    born_at: float
    active_at: float
    rest: Life  # its life whenever it has nothing to do
    conversation: Conversation | None
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # as its agent reported it
    priced_usd: float | None  # for the tokens of models whose price is known
    guessed_usd: float  # for all other tokens, at a high flat rate
    budget_usd: float | None  # for it and its descendants together
    payer: str
    fork_point: str | None  # set on a fork, until its agent has a conversation of its own
    pause: Pause | None
    resume: str | None  # what to tell the agent, to go on with a turn that was paused
    retries: int  # of the turn in progress
    files_changed: int
    has_input: bool  # there is work for a supervisor
    turn: int | None  # the one in progress
    supervisor_id: str | None  # the id of its supervisor, until the end of that is recorded
    stopping: bool  # it was killed, and its supervisor has not ended yet
    pid: int | None  # of its supervisor, only to kill that; the lock says whether it is alive

    @property
    def life(self) -> Life:
        if self.rest == "hung":
            return "hung"
        if self.stopping:
            return "running"
        if self.pause:
            # Any input but a usage limit to wait for is a message that interrupts the pause.
            if self.has_input and not self.pause.until:
                return "running"
            return "paused"
        if self.has_input or self.turn is not None:
            return "running"
        return self.rest


class Message(Struct, frozen=True):
    id: int
    worker: str
    text: str
    schema: dict[str, Any] | None
    steers: bool  # may join a turn in progress, since nobody awaits its own answer
    state: MessageState
    turn: int | None
    at: float
    held: bool  # left pending by a kill or a crash, until the next message wakes the worker
    owner: str | None  # the lock file of the SDK `Host` that its turn must not outlive


class Turn(Struct, frozen=True):
    number: int
    started_at: float
    ended_at: float | None
    ending: Ending | None
    text: str  # the answer, or what went wrong
    failure: str | None
    fork_point: str | None


class WorkerChange(Struct, frozen=True):
    """One thing that happened to a worker. It holds none of the worker's words."""

    number: int
    at: float
    worker: str
    kind: str
    detail: str


class Entry(Struct, frozen=True):
    """One stored event."""

    id: int
    turn: int
    at: float
    event: Activity
