"""Reading and changing tasks."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import graph
from keiyaku.errors import Refused, Usage, did_you_mean
from keiyaku.system.files import write_atomically
from keiyaku.system.text import DOCUMENT_LIMIT, check_size, first_few, read_file, slugify
from keiyaku.system.units import format_time
from keiyaku.task import committed, files
from keiyaku.task.index import Index
from keiyaku.task.model import Row, State, Task, TaskChange, Which, id_of
from keiyaku.world import World

MOST_IDS_COMPARED = 2000  # For a hint at what a mistyped name meant.
MOST_CYCLES_SHOWN = 30  # Among one group of tasks that all lead to each other.


class TaskStore:
    """The tasks of one World. Call `refresh` before a series of questions to the index."""

    def __init__(self, world: World) -> None:
        self._index = Index(world)
        self._namespace_file = world.state / "task-namespace"

    @property
    def namespace(self) -> str:
        if not self._namespace_file.exists():
            return ""
        return read_file(self._namespace_file)

    @property
    def prefix(self) -> str:
        """What the ids in the current namespace begin with."""
        return _prefix_of(self.namespace)

    def set_namespace(self, name: str) -> None:
        write_atomically(self._namespace_file, namespace_of(name).encode())

    def refresh(self) -> None:
        """Bring the index up to date with the files, which anybody may have edited."""
        self._index.refresh()

    def rows(self, which: Which, *, prefix: str = "task/", limit: int = -1) -> list[Row]:
        """The tasks whose ids begin with `prefix`, best first."""
        return self._index.best_first(which, prefix, limit)

    def count(self, which: Which, *, prefix: str = "task/") -> int:
        return self._index.total(which, prefix)

    def row(self, id: str) -> Row | None:
        """None if the task's file is missing or unreadable."""
        return self._index.row(id)

    def exists(self, id: str) -> bool:
        """Whether the task has a file, readable or not."""
        return self._index.has(id)

    def ids(self) -> list[str]:
        """Every task that has a file, readable or not."""
        return self._index.ids()

    def is_wanted(self, id: str) -> bool:
        """Whether the task is open or in progress."""
        row = self.row(id)
        return row is not None and row.state in ("open", "in_progress")

    def unfinished_needs(self) -> dict[str, list[str]]:
        """The needs of each unfinished task that has any."""
        return self._index.unfinished_needs()

    def cycles(self) -> list[list[str]]:
        """Some cycles of needs among unfinished tasks, each ending where it began."""
        return self._index.cycles()

    def unreadable(self) -> list[str]:
        """For each file that cannot be read, a sentence that names the line at fault."""
        return self._index.faults()

    def changes(self, *, after: int, limit: int) -> list[TaskChange]:
        """The changes with a number above `after`, oldest first."""
        return self._index.changes(after, limit)

    def names(self) -> "TaskNames":
        return TaskNames(self._index, self.namespace)

    def find(self, name: str) -> Task:
        """Refresh the index, and read the task that a user named."""
        self.refresh()
        return self.read(self.names().resolve(name))

    def ready(self) -> list[Row]:
        """Refresh the index, and list the ready tasks of the current namespace, best first."""
        self.refresh()
        return self.rows("ready", prefix=self.prefix)

    def waits_for_parts(self, id: str) -> bool:
        """Whether a task under this one is still to be done, and can be done before it."""
        return bool(self.parts_before(id))

    def parts(self, id: str) -> list[Row]:
        """The tasks directly under this one, in any state."""
        return self._index.parts(id)

    def descendants(self, id: str) -> set[str]:
        """The tasks under this one, at any depth."""
        parents = {part: [parent] for part, parent in self._index.parents().items()}
        return set(graph.reachable(graph.reverse(parents), [id]))

    def parents(self) -> set[str]:
        """The tasks that have any under them."""
        return set(self._index.parents().values())

    def parts_before(self, id: str) -> list[str]:
        """The tasks under this one that are still to be done, and can be done before it."""
        parts = self._index.wanted_parts(id)
        if not parts:
            return []
        # A task waits for its needs, and a parent waits for its parts.
        waiters = graph.reverse(self.unfinished_needs())
        for part, parent in self._index.parents_of_wanted().items():
            if part != id:
                waiters.setdefault(part, []).append(parent)
        held_up = graph.reachable(waiters, [id])
        return [part for part in parts if part not in held_up]

    def move(self, id: str, to: State, *, only_from: Collection[State]) -> bool:
        """Returns whether the task was in one of the states `only_from`, and so has moved."""
        with self.editing() as edit:
            task = edit.get(id)
            if task.state not in only_from:
                return False
            edit.put(replace(task, state=to))
        return True

    def match_committed(self, id: str, text: str) -> None:
        """Give the file this committed text if only its times differ, so git sees no change."""
        path = self.path(id)
        with self._index.exclusively():
            if not path.is_symlink() and committed.differ_only_in_times(read_file(path), text):
                write_atomically(path, text.encode())

    @contextmanager
    def editing(self, *, hints: bool = True) -> Iterator["TaskEdit"]:
        """All of the edit is checked before any of it is written. `hints` is as in `TaskNames`."""
        with self._index.exclusively():
            edit = TaskEdit(self, self._index, hints=hints)
            yield edit
            edit.write()

    def path(self, id: str) -> Path:
        return self._index.directory / f"{id.removeprefix('task/')}.md"

    def read(self, id: str) -> Task:
        path = self.path(id)
        return files.parse(read_file(path), id, str(path))


class TaskNames:
    """Turns the names that users type into ids. It serves one command, and lists the ids once.

    With `hints`, the refusal of an unknown name suggests near ones. That is slow, so a caller
    that collects many refusals and shows no hint turns it off.
    """

    def __init__(self, index: Index, namespace: str, *, hints: bool = True) -> None:
        self._index = index
        self._namespace = namespace
        self._hints = hints

    def resolve(self, name: str) -> str:
        """A name is a whole id, or the end of exactly one. The current namespace comes first."""
        id = id_of(name)
        ending = id.removeprefix("task/")
        is_whole = name.lstrip("@").startswith("task/")
        in_namespace = f"task/{self._namespace}/{ending}"
        if not is_whole and self._index.has(in_namespace):
            return in_namespace
        if self._index.has(id):
            return id
        if is_whole or ending not in self._ids_by_ending:
            raise self._unknown(id)
        matches = self._ids_by_ending[ending]
        if len(matches) > 1:
            raise Refused("ambiguous", f"{name} could be {first_few(matches)}", "give the whole id")
        return matches[0]

    @cached_property
    def _ids_by_ending(self) -> dict[str, list[str]]:
        """`task/a/b/c` is found under `b/c` and under `c`."""
        found: dict[str, list[str]] = {}
        for id in self._index.ids():
            ending = id.removeprefix("task/")
            while "/" in ending:
                ending = ending.partition("/")[2]
                found.setdefault(ending, []).append(id)
        return found

    def _unknown(self, id: str) -> Refused:
        near = ""
        if self._hints:
            near = did_you_mean(id, self._index.ids()[:MOST_IDS_COMPARED])
        hint = near or "list them with: keiyaku task ls"
        return Refused("unknown-task", f"there is no task {id}", hint)


class _Original(Struct, frozen=True):
    """A task before the edit, and the text that it was read from."""

    task: Task
    text: str


class TaskEdit:
    """Changes to any number of tasks, held in memory until `write`."""

    def __init__(self, store: TaskStore, index: Index, *, hints: bool) -> None:
        self.tasks: dict[str, Task] = {}  # The changed tasks, as they are to be.
        self._store = store
        self._index = index
        self._namespace = store.namespace
        self._names = TaskNames(index, self._namespace, hints=hints)
        self._originals: dict[str, _Original] = {}
        self._last_number: dict[str, int] = {}  # For each slug, where `new_id` left off.

    def resolve(self, name: str) -> str:
        if id_of(name) in self.tasks:
            return id_of(name)
        return self._names.resolve(name)

    def get(self, name: str) -> Task:
        id = self.resolve(name)
        if id in self.tasks:
            return self.tasks[id]
        if id not in self._originals:
            path = self._store.path(id)
            text = read_file(path)
            self._originals[id] = _Original(files.parse(text, id, str(path)), text)
        return self._originals[id].task

    def new_id(self, title: str, namespace: str | None) -> str:
        """The first of `slug`, `slug-2`, `slug-3` and so on that is free."""
        prefix = _prefix_of(self._namespace)
        if namespace is not None:
            prefix = _prefix_of(namespace_of(namespace))
        stem = prefix + slugify(title, "task")
        number = self._last_number.get(stem, 1)
        while self._is_taken(_numbered(stem, number)):
            number += 1
        self._last_number[stem] = number
        return _numbered(stem, number)

    def put(self, task: Task, source: str | None = None) -> Task:
        """`source` is the text that a new task came from, whose other keys are to be kept."""
        if source:
            self._originals[task.id] = _Original(files.parse(source, "", task.id), source)
        if not task.title.strip() or len(task.title.splitlines()) > 1:
            raise Usage("usage", "a title is one line of text")
        if task.priority not in range(4):
            raise Usage("usage", f"a priority is from 0 to 3, not {task.priority}")
        self._refuse_new_link_to_itself(task)
        now = format_time(time.time())
        body = task.body.replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        task = replace(task, body=body, created_at=task.created_at or now, updated_at=now)
        self.tasks[task.id] = task
        return task

    def cycles(self) -> list[str]:
        """A sentence for each cycle through a task that gains a need or a parent in this edit.

        So a cycle that somebody made by hand does not stop changes to other tasks.
        """
        ways = [" needs ".join(way) for way in self._cycles_of_needs()]
        ways += [" is under ".join(way) for way in self._cycles_of_parents()]
        return [f"that would close a cycle: {way}" for way in ways]

    def write(self) -> None:
        cycles = self.cycles()
        if cycles:
            raise Refused("cycle", "\n".join(cycles))
        written = [(task, self._text_of(task)) for task in self.tasks.values()]
        for task, text in written:
            path = self._store.path(task.id)
            # A task file that is a link stays one. A link where a new task goes is not followed.
            if self._store.exists(task.id):
                path = path.resolve()
            write_atomically(path, text.encode())
        if written:
            self._index.enter(written)

    def _refuse_new_link_to_itself(self, task: Task) -> None:
        before = self._before(task.id)
        if task.id in task.relates and task.id not in before.relates:
            raise Usage("usage", f"{task.id} cannot relate to itself")
        if task.id in task.supersedes and task.id not in before.supersedes:
            raise Usage("usage", f"{task.id} cannot supersede itself")

    def _is_taken(self, id: str) -> bool:
        return id in self.tasks or self._store.exists(id)

    def _before(self, id: str) -> Task:
        """The task as it was. A new one had no needs and no parent."""
        if id in self._originals:
            return self._originals[id].task
        return Task(id=id, title="")

    def _cycles_of_needs(self) -> list[list[str]]:
        gaining = []
        for task in self.tasks.values():
            if set(task.needs).difference(self._before(task.id).needs):
                gaining.append(task.id)
        if not gaining:
            return []
        edges = self._index.needs()
        for task in self.tasks.values():
            edges[task.id] = list(task.needs)
        return _cycles_through(edges, gaining)

    def _cycles_of_parents(self) -> list[list[str]]:
        gaining = []
        for task in self.tasks.values():
            if task.parent and task.parent != self._before(task.id).parent:
                gaining.append(task.id)
        if not gaining:
            return []
        parents = self._index.parents() | {id: task.parent for id, task in self.tasks.items()}
        edges = {id: [parent] for id, parent in parents.items() if parent}
        return _cycles_through(edges, gaining)

    def _text_of(self, task: Task) -> str:
        name = str(self._store.path(task.id))
        original = self._originals.get(task.id)
        if original:
            text = files.rewrite(original.text, original.task, task, name)
        else:
            text = files.render(task)
        check_size(len(text.encode()), name, DOCUMENT_LIMIT)
        return text


def namespace_of(typed: str) -> str:
    slugs = [slugify(part, "") for part in typed.removeprefix("task/").split("/") if part]
    if not all(slugs):
        hint = "use words with / between; / alone is the root"
        raise Usage("usage", f"{typed!r} is no namespace", hint)
    return "/".join(slugs)


def _prefix_of(namespace: str) -> str:
    if not namespace:
        return "task/"
    return f"task/{namespace}/"


def _numbered(stem: str, number: int) -> str:
    if number == 1:
        return stem
    return f"{stem}-{number}"


def _cycles_through(edges: graph.Edges, ids: list[str]) -> list[list[str]]:
    """Each cycle is told from the last of `ids` that is on it, since that task closes it."""
    found = graph.cycles_through(edges, ids[::-1], MOST_CYCLES_SHOWN)
    return found[::-1]
