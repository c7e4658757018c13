"""What a reader makes of another tool's task, and the faults that it finds."""

from collections.abc import Mapping
from urllib.parse import quote

from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.system.text import counted, printable
from keiyaku.task.model import DEFAULT_PRIORITY, State

MOST_FAULTS_SHOWN = 30


class Incoming(Struct, frozen=True, kw_only=True):
    """A task that has no id yet. It names other tasks by their sources."""

    source: str
    name: str = ""  # What its own tool calls it, such as `T012`. The task's id begins with that.
    place: str  # Where it was read, for messages.
    title: str
    body: str
    state: State = "open"
    priority: int = DEFAULT_PRIORITY
    needs: tuple[str, ...] = ()
    parent: str | None = None
    relates: tuple[str, ...] = ()
    note: str = ""


class Batch:
    """All that was read for one import. A single fault keeps all of it out."""

    def __init__(self) -> None:
        self.tasks: list[Incoming] = []
        self.faults: list[str] = []
        self.notes: list[str] = []  # What was left out, and why.

    def refuse_if_faulty(self) -> None:
        if not self.faults:
            return
        shown = [printable(fault) for fault in self.faults[:MOST_FAULTS_SHOWN]]
        lines = "".join(f"\n  {fault}" for fault in shown)
        message = f"nothing was imported, because of {counted(len(self.faults), 'fault')}:{lines}"
        raise Refused("bad-import", message, faults=shown)


def ancestors(source: str, tasks: Mapping[str, Incoming]) -> list[str]:
    """Those among `tasks`, the nearest first."""
    found: dict[str, None] = {}
    parent = tasks[source].parent
    while parent and parent in tasks and parent not in found:
        found[parent] = None
        parent = tasks[parent].parent
    return list(found)


def source_of(tool: str, *names: str) -> str:
    """It is one word with no quotes in it, so it can be found in a file without parsing that."""
    return f"{tool}:" + "/".join(quote(name, safe=":", errors="replace") for name in names)
