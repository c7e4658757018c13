"""A Beads `issues.jsonl`, which has one issue on each line."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from keiyaku.system.text import MIB, counted, read_file
from keiyaku.task.importing import priorities, quoting
from keiyaku.task.importing.model import Batch, Incoming, ancestors, source_of
from keiyaku.task.model import CLOSED, State

FILE_LIMIT = 256 * MIB
STATES: dict[str, State] = {
    "": "open",
    "open": "open",
    "in_progress": "in_progress",
    "hooked": "in_progress",
    "closed": "done",
}
BLOCKING = ("blocks", "waits-for", "conditional-blocks")
NOT_WORK = ("message", "event", "gate", "molecule", "agent", "role", "rig", "convoy", "slot")


class Dependency(Struct, frozen=True):
    depends_on_id: str
    type: str = "blocks"


class Bead(Struct, frozen=True):
    id: Annotated[str, Meta(min_length=1)]
    title: str = ""
    description: str | None = None
    design: str | None = None
    acceptance_criteria: str | None = None
    notes: str | None = None
    status: str = ""
    priority: Annotated[int, Meta(ge=0, le=4)] = 0  # Beads itself reads a missing one as 0.
    issue_type: str = ""
    dependencies: list[Dependency] | None = None
    labels: list[object] | None = None
    comments: list[object] | None = None
    defer_until: datetime | None = None
    pinned: bool = False
    is_template: bool = False
    ephemeral: bool = False


def read(path: Path) -> Batch:
    batch = Batch()
    beads = _beads_by_line(path, batch)
    deleted = {bead.id for bead in beads.values() if bead.status == "tombstone"}
    if deleted:
        batch.notes.append(f"left out {counted(len(deleted), 'issue')} that Beads has deleted")
    kept = [bead for bead in beads.values() if bead.id not in deleted]
    for what, count in (
        ("comments", sum(bool(bead.comments) for bead in kept)),
        ("labels", sum(bool(bead.labels) for bead in kept)),
    ):
        if count:
            batch.notes.append(f"left out the {what} of {counted(count, 'issue')}")
    tasks = {}
    for number, bead in beads.items():
        if bead.id not in deleted:
            task = _incoming(bead, f"{path}, line {number}", deleted)
            tasks[task.source] = task
    batch.tasks += [_with_needs_of_parents(task, tasks) for task in tasks.values()]
    return batch


def _beads_by_line(path: Path, batch: Batch) -> dict[int, Bead]:
    beads = {}
    first_lines: dict[str, int] = {}
    for number, line in enumerate(read_file(path, FILE_LIMIT).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = msgspec.json.decode(line, type=dict[str, object])
            if record.get("_type", "issue") != "issue":  # An export also holds memories.
                continue
            bead = msgspec.convert(record, Bead, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            batch.faults.append(f"{path}, line {number}: this is no issue of Beads ({error})")
            continue
        first = first_lines.setdefault(bead.id, number)
        if first != number:
            batch.faults.append(f"{path}, line {number}: {bead.id} is on line {first} too")
        beads[number] = bead
    return beads


def _incoming(bead: Bead, place: str, deleted: set[str]) -> Incoming:
    needs = []
    parents = []
    relates = []
    for dependency in bead.dependencies or ():
        other = dependency.depends_on_id
        if other in deleted or other.startswith("external:"):
            continue
        if dependency.type in BLOCKING:
            needs.append(source_of("beads", other))
        elif dependency.type == "parent-child":
            parents.append(source_of("beads", other))
        else:
            relates.append(source_of("beads", other))
    text = bead.description or ""
    for heading, words in (("Design", bead.design), ("Notes", bead.notes)):
        if words:
            text += f"\n\n{heading}:\n{words}"
    criteria = quoting.listed_in(bead.acceptance_criteria or "")
    task = Incoming(
        source=source_of("beads", bead.id),
        name=bead.id,
        place=place,
        title=quoting.title(bead.title, f"Issue {bead.id}"),
        body=quoting.body(f"issue {bead.id} of Beads", bead.title, text, criteria),
        state=STATES.get(bead.status.lower(), "on_hold"),
        priority=min(bead.priority, priorities.LAST),
        needs=tuple(needs),
        parent=next(iter(parents), None),
        relates=(*parents[1:], *relates),
    )
    reason = _reason_to_hold(bead)
    if reason and task.state not in CLOSED:
        return replace(task, state="on_hold", note=quoting.line_of(f"In Beads {reason}."))
    return task


def _reason_to_hold(bead: Bead) -> str:
    if bead.status.lower() not in STATES:
        return f"its status is {bead.status}"
    if bead.pinned or bead.is_template or bead.ephemeral or bead.issue_type in NOT_WORK:
        return "it is no piece of work"
    if bead.defer_until and bead.defer_until.replace(tzinfo=UTC) > datetime.now(UTC):
        return f"it is deferred until {bead.defer_until.date()}"
    for dependency in bead.dependencies or ():
        if dependency.type == "conditional-blocks":
            return f"it is wanted only if {dependency.depends_on_id} fails"
        if dependency.type in BLOCKING and dependency.depends_on_id.startswith("external:"):
            return f"it waits for {dependency.depends_on_id}"
    return ""


def _with_needs_of_parents(task: Incoming, tasks: Mapping[str, Incoming]) -> Incoming:
    """In Beads, what blocks a parent blocks all that is under it."""
    if task.state in CLOSED:
        return task
    needs = list(task.needs)
    for parent in ancestors(task.source, tasks):
        for need in tasks[parent].needs:
            is_unfinished = need in tasks and tasks[need].state not in CLOSED
            if is_unfinished and parent not in ancestors(need, tasks):
                needs.append(need)
    return replace(task, needs=tuple(needs))
