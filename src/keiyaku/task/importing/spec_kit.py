"""A spec-kit `tasks.md`: a checklist in phases, whose order says what waits for what."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.system.text import MIB, printable, read_file
from keiyaku.task.importing import priorities, quoting
from keiyaku.task.importing.model import Batch, Incoming, source_of
from keiyaku.task.model import DEFAULT_PRIORITY, State

Line = tuple[int, str, bool]  # Its number, its text, and whether it is code.

FILE_LIMIT = 16 * MIB
STATES: dict[str, State] = {"": "open", "x": "done"}

_ID = r"T[0-9]+(?:\.[0-9]+|[a-z])?\b"
_BOX = r"\s*(?:[-*+]|[0-9]+[.)])\s+\[([^\]]?)\]\s+(.*)"
_TASK = rf"[*`\[]*({_ID})[*`\]:.]*\s*(.*)"
_TAGS = r"(?:[*`]*\[(?:P|US[0-9]+)\][*`:]*\s*)*"
_BETWEEN = r"\s*(?:[-\u2013\u2014]|\.\.+|to|through)\s*"
_DEPENDS = rf"(?i)\bdepends(?: +on)?[:*\s]+((?:{_ID}(?:{_BETWEEN}|[\s,&+/]|and\b)*+)+)"


class Item(Struct):
    id: str
    line: int
    state: State
    is_parallel: bool
    words: str
    more: list[str] = []  # The indented lines under it.
    needs: list[str] = []


class Phase(Struct):
    heading: str
    steps: list[list[Item]] = []  # The items of one step can be done side by side.
    aims: list[str] = []  # Such as its goal, and how to test it.
    is_story: bool = False


def read(path: Path, root: Path) -> Batch:
    batch = Batch()
    text = printable(read_file(path, FILE_LIMIT)).replace("\u00a0", " ")
    lines = list(_lines(text, path, batch))
    phases = _phases(lines, path, batch)
    items: dict[str, Item] = {}
    for item in (item for phase in phases for step in phase.steps for item in step):
        first = items.setdefault(item.id, item)
        if first is not item:
            batch.faults.append(f"{path}, line {item.line}: {item.id} is on line {first.line} too")
    if not items and not batch.faults:
        message = f"{path} has no task of spec-kit, which is a line such as `- [ ] T001 Do this`"
        raise Refused("bad-import", message)
    _add_needs_of_order(phases)
    _add_written_needs(lines, items)
    for phase in phases:
        for step in phase.steps:
            batch.tasks += [_incoming(item, phase, path, root) for item in step]
    return batch


def _lines(text: str, path: Path, batch: Batch) -> Iterator[Line]:
    """Comments are left out, since they hold samples."""
    fence = ""
    in_comment = False
    opened = 0  # The line at which the fence or the comment began.
    for number, line in enumerate(text.split("\n"), 1):
        words = line.strip()
        opening = re.match(r"`{3,}+(?!.*`)|~{3,}", words)
        if not fence and not in_comment:
            opened = number
        if fence:
            if words.startswith(fence) and not words.strip(fence[0]):
                fence = ""
            yield number, line, True
        elif in_comment or words.startswith("<!--"):
            in_comment = "-->" not in line
        elif opening:
            fence = opening[0]
            yield number, line, True
        else:
            yield number, line, False
    rest = text.split("\n")[opened:]
    if (fence or in_comment) and any(re.fullmatch(_BOX, line) for line in rest):
        batch.faults.append(f"{path}, line {opened}: this is never closed, and hides tasks")


def _phases(lines: list[Line], path: Path, batch: Batch) -> list[Phase]:
    phases = [Phase("")]
    last: Item | None = None  # The item that an indented line continues.
    may_join = False  # Whether a `[P]` item joins the step before it.
    for number, line, is_code in lines:
        phase = phases[-1]
        box = re.fullmatch(_BOX, line)
        task = box and re.fullmatch(_TASK, box[2])
        heading = re.match(r"(#+)\s+(.*)", line)
        if box and task and not is_code:
            last = _item(number, box[1], task[1], task[2])
            if not (last.is_parallel and may_join):
                phase.steps.append([])
            phase.steps[-1].append(last)
            may_join = last.is_parallel
        elif last and (line[:1].isspace() or not line):
            last.more.append(line)
        else:
            last = None
            if is_code:
                continue
            if heading:
                may_join = False
                if len(heading[1]) <= 2 or _is_phase(heading[2]):
                    is_story = bool(re.search(r"(?i)user story|\bUS[0-9]", heading[2]))
                    phases.append(Phase(heading[2].strip(), is_story=is_story))
            elif re.match(r"\*\*(Goal|Purpose|Independent Test)", line):
                phase.aims.append(line)
            elif box and re.match(r"(?i)\W*T(X+|[0-9])", box[2]):
                batch.faults.append(f"{path}, line {number}: its id is not like T001")
            elif box and phase.steps:
                batch.notes.append(f"{path}, line {number}: left out, since it has no id")
            elif re.match(rf"\W*\[.?.?\]\W*{_ID}", line):
                batch.faults.append(f"{path}, line {number}: write a task as `- [ ] T001 Do this`")
    return [phase for phase in phases if phase.steps]


def _is_phase(heading: str) -> bool:
    return bool(re.match(r"(?i)\W*phase\b", heading))


def _item(line: int, mark: str, id: str, rest: str) -> Item:
    words = re.sub(f"^{_TAGS}", "", rest)
    tags = rest.removesuffix(words)
    state = STATES.get(mark.strip().lower(), "on_hold")
    return Item(id, line, state, "[P]" in tags, words.strip())


def _add_needs_of_order(phases: list[Phase]) -> None:
    """A step waits for the one before. User stories wait for what precedes them all, and not for
    each other. Any other phase waits for everything before it."""
    foundation: list[Item] = []
    stories: list[Item] = []
    for phase in phases:
        before = foundation
        if not phase.is_story and stories:
            before = stories
            stories = []
        for step in phase.steps:
            for item in step:
                item.needs += [earlier.id for earlier in before]
            # A step that is done holds nothing up, so what it waited for is passed on.
            if all(item.state == "done" for item in step):
                before = [earlier for earlier in before if earlier.state != "done"] + step
            else:
                before = step
        if phase.is_story:
            stories = stories + before
        else:
            foundation = before


def _add_written_needs(lines: list[Line], items: dict[str, Item]) -> None:
    """They are in a task's own words, or on a line such as `- T014 depends on T012`."""
    ids = list(items)
    said = [(item, " ".join([item.words, *item.more])) for item in items.values()]
    for _, line, is_code in lines:
        subject = re.match(rf"[-*\s]*({_ID})[*:\s]+(?=depends)", line)
        if subject and subject[1] in items and not is_code:
            said.append((items[subject[1]], line))
    for item, words in said:
        for named in re.findall(_DEPENDS, words):
            item.needs += re.findall(_ID, named)
            for first, last in re.findall(rf"({_ID}){_BETWEEN}({_ID})", named):
                if first in items and last in items:
                    item.needs += ids[ids.index(first) : ids.index(last)]


def _incoming(item: Item, phase: Phase, path: Path, root: Path) -> Incoming:
    feature = path.parent.name  # Such as `001-photo-albums`. Each feature has its own T001.
    origin = f"{item.id} of the feature {feature}"  # A path outside must not reach a commit.
    if path.is_relative_to(root):
        origin = f"{item.id} of {path.relative_to(root)}, beside its spec and plan"
    context = "\n".join(filter(None, [phase.heading, *phase.aims]))
    text = "\n".join(item.more).strip("\n")
    if context:
        text = f"{text}\n\nIt is one step of:\n{context}".lstrip("\n")
    priority = DEFAULT_PRIORITY
    rank = re.search(r"(?i)priority\W+P([0-9])", phase.heading)
    if rank:
        priority = min(int(rank[1]), priorities.LAST)
    return Incoming(
        source=source_of("spec-kit", feature, item.id),
        name=item.id,
        place=f"{path}, line {item.line}",
        title=quoting.title(item.words, item.id),
        body=quoting.body(origin, item.words, text),
        state=item.state,
        priority=priority,
        needs=tuple(source_of("spec-kit", feature, need) for need in dict.fromkeys(item.needs)),
    )
