"""Which tasks a run works on, and in which order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from keiyaku.contract.terms import parse
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.terms.paths import overlap
from keiyaku.errors import Refused
from keiyaku.task.model import CLOSED, Row, Task
from keiyaku.task.store import TaskStore
from keiyaku.task_landing import has_work_of_its_own

Region = Sequence[str]


class Step(Struct, frozen=True):
    """One thing that `run --dry-run` foresees."""

    id: str  # A task's or a contract's. For a document that is not bound yet, its title.
    action: Literal["start", "take up", "group", "refuse"]
    after: Sequence[str] = ()  # What must end first, to free a slot or to meet a need.
    note: str = ""


def terms_of(task: Task, checks: Sequence[str] = ()) -> Terms:
    return parse.parse(parse.with_checks(parse.of_task(task.title, task.body), checks))


def region_of(store: TaskStore, id: str) -> Region:
    try:
        return terms_of(store.read(id)).region
    except (Refused, OSError):  # To bind it says what is wrong.
        return ()


def only_groups(store: TaskStore, task: Task) -> bool:
    """Whether it has subtasks, and no criteria or checks of its own."""
    return bool(store.parts(task.id)) and not has_work_of_its_own(task.body)


def is_group_done(parts: Sequence[Row]) -> bool:
    states = {part.state for part in parts}
    return "done" in states and states.issubset(CLOSED)


def is_needed_by_its_parts(store: TaskStore, id: str) -> bool:
    """Such a parent is work that they build on. To wait for them would be to wait for ever."""
    has_wanted_parts = any(part.state in ("open", "in_progress") for part in store.parts(id))
    return has_wanted_parts and not store.waits_for_parts(id)


def apart_first(
    ids: Iterable[str], region: Callable[[str], Region], under_way: Region
) -> Iterator[str]:
    """The same order, but with those whose Regions overlap work under way at the end."""
    overlapping = []
    for id in ids:
        if under_way and overlap(region(id), under_way):
            overlapping.append(id)
        else:
            yield id
    yield from overlapping
