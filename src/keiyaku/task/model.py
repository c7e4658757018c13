"""A task, and a task as lists show it."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

State = Literal["open", "in_progress", "on_hold", "done", "drop"]
Which = Literal["unfinished", "ready", "blocked", "closed", "all"]
Order = Literal["priority", "created", "updated", "id"]
Priority = Annotated[int, Meta(ge=0, le=3)]
CLOSED = ("done", "drop")  # A task in one of these states holds up no other.
DEFAULT_PRIORITY = 2


class Task(Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    title: str
    state: State = "open"
    priority: Priority = DEFAULT_PRIORITY
    needs: tuple[str, ...] = ()
    parent: str | None = None
    supersedes: tuple[str, ...] = ()
    relates: tuple[str, ...] = ()
    note: str = ""
    source: str = ""  # Where it was imported from: an issue's URL, or a name such as `beads:bd-1`.
    created_by: str | None = None
    edited_by: str | None = None  # The last worker that changed its title or its body.
    created_at: str = ""
    updated_at: str = ""
    body: str = ""

    @property
    def is_in_users_words(self) -> bool:
        return not (self.created_by or self.edited_by or self.source)

    @property
    def issue(self) -> str:
        """The URL of the issue that it was imported from, if it was."""
        if re.fullmatch(r"https?://[^\s?#]+/issues/[0-9]+", self.source):
            return self.source
        return ""


class Row(Struct, frozen=True):
    """A task without its body, and with what the index knows of its place among the others."""

    id: str
    title: str
    state: State
    priority: int
    parent: str | None
    needs: tuple[str, ...]
    waits_for: tuple[str, ...]  # Needs that are unfinished, missing or unreadable.
    holds_up: int  # How many unfinished tasks wait on it, directly or not.
    created: str
    updated: str

    @property
    def ready(self) -> bool:
        return self.state == "open" and not self.waits_for

    @property
    def blocked(self) -> bool:
        return self.state not in CLOSED and bool(self.waits_for)


class TaskChange(Struct, frozen=True):
    """One thing that happened to a task's file, as the index noticed it."""

    number: int  # Microseconds since the epoch, and larger for each change.
    id: str
    kind: str  # One of added, changed, unreadable and removed.
    state: State | None  # None when the file is unreadable or gone.

    @property
    def at(self) -> float:
        """When it was noticed, in seconds since the epoch."""
        return self.number / 1e6


class FollowedLabel(Struct, frozen=True):
    """A label whose new issues `run --ready --watch` takes."""

    repository: str  # Its URL.
    label: str
    namespace: str = ""  # Where its tasks go.


class ImportedTask(Struct, frozen=True):
    id: str
    source: str


class Imported(Struct, frozen=True):
    added: list[ImportedTask]
    already_there: list[ImportedTask]
    notes: list[str]  # What was left out, and why.
    follows: FollowedLabel | None = None


def id_of(name: str) -> str:
    """`a`, `task/a` and `@task/a` all mean `task/a`."""
    return "task/" + name.removeprefix("@").removeprefix("task/")
