"""The one vocabulary in which every agent's work is reported, stored and shown.

Events are stored as JSON, so their tags and the names of their fields are format.
"""

from typing import Any, Literal

from msgspec import Struct

Failure = Literal["start", "resume", "login", "billing", "usage-limit", "budget", "model", "agent"]


class _Event(Struct, frozen=True, tag_field="kind", omit_defaults=True):
    pass


class Text(_Event, frozen=True, tag="text"):
    text: str


class Command(_Event, frozen=True, tag="command"):
    """A shell command that has ended. No exit code means that the agent did not tell."""

    command: str
    exit_code: int | None
    output: str = ""


class FileChange(_Event, frozen=True, tag="edit"):
    path: str


class Tool(_Event, frozen=True, tag="tool"):
    """Any other tool call, and what it was aimed at."""

    name: str
    subject: str = ""


class PermissionRequest(_Event, frozen=True, tag="permission"):
    id: str
    action: str


class Usage(_Event, frozen=True, tag="usage"):
    """What was spent since the last `Usage`; never a running total."""

    input_tokens: int  # All that was read, from the cache or not.
    output_tokens: int
    cost_usd: float | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str | None = None  # If the agent tells. Otherwise it is the archetype's.
    cost_follows: bool = False  # A later `Usage` will say what these tokens cost.


class Acknowledged(_Event, frozen=True, tag="acknowledged"):
    """The agent itself has taken the prompt with this id."""

    prompt: str


class Conversation(_Event, frozen=True, tag="conversation"):
    """What resumes this conversation: its id, and any notes that the provider needs back."""

    id: str
    notes: dict[str, Any] = {}


class Outcome(_Event, frozen=True, tag="outcome"):
    """The end of a turn. `text` is the answer, or the agent's own words for what went wrong."""

    status: Literal["answered", "failed", "interrupted"]
    text: str = ""
    failure: Failure | None = None
    fork_point: str | None = None
    resets_at: float | None = None  # when a usage limit lifts, if the agent says


Activity = Text | Command | FileChange | Tool | PermissionRequest
Event = Activity | Usage | Acknowledged | Conversation | Outcome
