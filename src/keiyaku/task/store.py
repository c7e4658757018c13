"""Reading and changing tasks."""

import time
from collections import ChainMap
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from keiyaku import graph
from keiyaku.errors import Refused, Usage, did_you_mean
from keiyaku.system.files import write_atomically
from keiyaku.system.text import DOCUMENT_LIMIT, check_size, first_few, read_file, slugify
from keiyaku.system.units import format_time
from keiyaku.task import files
from keiyaku.task.index import BEGINS, CONDITIONS, READY, UNFINISHED, Index
from keiyaku.task.model import Row, State, Task, TaskChange, Which, id_of
from keiyaku.world import World


class TaskStore:
    """The tasks of one World. Call `refresh` before a series of questions to the index."""

    def __init__(self, world: World) -> None:
        self.index = Index(world)
        self._namespace_file = world.state / "task-namespace"

    @property
    def namespace(self) -> str:
        return read_file(self._namespace_file) if self._namespace_file.exists() else ""

    @property
    def prefix(self) -> str:
        """What the ids in the current namespace begin with."""
        return f"task/{self.namespace}/".replace("//", "/")

    def set_namespace(self, name: str) -> None:
        write_atomically(self._namespace_file, namespace_of(name).encode())

    def refresh(self) -> None:
        """Bring the index up to date with the files, which anybody may have edited."""
        self.index.refresh()

    def rows(self, which: Which, *, prefix: str = "task/", limit: int = -1) -> list[Row]:
        """The tasks whose ids begin with `prefix`, best first."""
        return self.index.rows(_within_prefix(which), prefix, limit=limit)

    def count(self, which: Which, *, prefix: str = "task/") -> int:
        return self.index.count(_within_prefix(which), prefix)

    def row(self, id: str) -> Row | None:
        """None if the task's file is missing or unreadable."""
        found = self.index.rows("id = ? AND state IS NOT NULL", id)
        if not found:
            return None
        return found[0]

    def is_wanted(self, id: str) -> bool:
        """Whether the task is open or in progress."""
        row = self.row(id)
        return row is not None and row.state in ("open", "in_progress")

    def unfinished_needs(self) -> dict[str, list[str]]:
        """The needs of each unfinished task that has any."""
        return self.index.edges(UNFINISHED)

    def cycles(self) -> list[list[str]]:
        """Some cycles of needs among unfinished tasks, each ending where it began."""
        return self.index.cycles()

    def unreadable(self) -> list[str]:
        """For each file that cannot be read, a sentence that names the line at fault."""
        return self.index.faults()

    def changes(self, *, after: int, limit: int) -> list[TaskChange]:
        """The changes with a number above `after`, oldest first."""
        sql = "SELECT number, id, kind, state FROM changes WHERE number > ? ORDER BY 1 LIMIT ?"
        return [TaskChange(*row) for row in self.index.query(sql, after, limit)]

    def find(self, name: str) -> Task:
        self.index.refresh()
        return self.read(self.resolve(name))

    def ready(self) -> list[Row]:
        """In the current namespace, best first."""
        self.index.refresh()
        return self.index.rows(f"{READY} AND {BEGINS}", self.prefix)

    def waits_for_parts(self, id: str) -> bool:
        """Whether tasks under it are still to be done, and can be before it is."""
        parts = "SELECT parent, id FROM tasks WHERE state IN ('open', 'in_progress') AND parent"
        if not (own := self.index.query(f"{parts} = ?", id)):
            return False
        waits = self.index.edges(UNFINISHED)
        for parent, part in self.index.query(f"{parts} NOT NULL AND id != ?", id):
            waits.setdefault(parent, []).append(part)
        return any(not graph.path(waits, part, id) for _, part in own)

    def move(self, id: str, to: State, *, only_from: Collection[State]) -> bool:
        with self.editing() as edit:
            task = edit.get(id)
            if moves := task.state in only_from:
                edit.put(replace(task, state=to))
        return moves

    @contextmanager
    def editing(self) -> Iterator["Edit"]:
        """All of the edit is checked before any of it is written."""
        with self.index.exclusively():
            edit = Edit(self)
            yield edit
            edit.write()

    def path(self, id: str) -> Path:
        return self.index.directory / f"{id.removeprefix('task/')}.md"

    def read(self, id: str) -> Task:
        return files.parse(read_file(self.path(id)), id, str(self.path(id)))

    def exists(self, id: str) -> bool:
        return bool(self.index.query("SELECT 1 FROM tasks WHERE id = ?", id))

    def resolve(self, name: str) -> str:
        """A whole id, or the end of exactly one."""
        id = id_of(name)
        tail = id.removeprefix("task")
        whole = name.lstrip("@").startswith("task/")
        here = [] if whole else [f"task/{self.namespace}{tail}"]
        if exact := next(filter(self.exists, [*here, id]), None):
            return exact
        ids = [row[0] for row in self.index.query("SELECT id FROM tasks")]
        matches = [known for known in ids if known.endswith(tail) and not whole]
        if len(matches) == 1:
            return str(matches[0])
        if matches:
            raise Refused("ambiguous", f"{name} could be {first_few(matches)}", "give the whole id")
        hint = did_you_mean(id, ids[:2000]) or "list them with: keiyaku task ls"
        raise Refused("unknown-task", f"there is no task {id}", hint)


class Edit:
    def __init__(self, store: TaskStore) -> None:
        self._store = store
        self._old: dict[str, tuple[Task, str]] = {}
        self.tasks: dict[str, Task] = {}  # As they are to be.

    def resolve(self, name: str) -> str:
        return id_of(name) if id_of(name) in self.tasks else self._store.resolve(name)

    def get(self, name: str) -> Task:
        id = self.resolve(name)
        if id not in self.tasks and id not in self._old:
            path = self._store.path(id)
            text = read_file(path)
            self._old[id] = files.parse(text, id, str(path)), text
        return self.tasks.get(id) or self._old[id][0]

    def new_id(self, title: str, namespace: str | None) -> str:
        namespace = self._store.namespace if namespace is None else namespace_of(namespace)
        stem = "/".join(filter(None, ["task", namespace, slugify(title, "task")]))
        ids = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(id for id in ids if id not in self.tasks and not self._store.exists(id))

    def put(self, task: Task, source: str | None = None) -> Task:
        """`source` is the text that a new task came from, whose other keys are to be kept."""
        if source:
            self._old[task.id] = files.parse(source, "", task.id), source
        if not task.title.strip() or len(task.title.splitlines()) > 1:
            raise Usage("usage", "a title is one line of text")
        if task.priority not in range(4):
            raise Usage("usage", f"a priority is from 0 to 3, not {task.priority}")
        now = format_time(time.time())
        task = replace(task, body=task.body.replace("\r\n", "\n").replace("\r", "\n").strip("\n"))
        self.tasks[task.id] = replace(task, created_at=task.created_at or now, updated_at=now)
        return self.tasks[task.id]

    def cycles(self) -> list[str]:
        """Those that this edit would close. One that a hand edit made stops no other change."""
        found: dict[frozenset[str], str] = {}
        needs = {id: list(task.needs) for id, task in self.tasks.items()}
        parents = {id: [task.parent] if task.parent else [] for id, task in self.tasks.items()}
        for task in self.tasks.values():
            old = self._old[task.id][0] if task.id in self._old else Task(id="", title="")
            relations = ("needs", needs, set(old.needs)), ("is under", parents, {old.parent})
            for relation, edges, before in relations:
                if set(edges[task.id]) - before:
                    every = ChainMap(edges, self._stored[relation])
                    if way := graph.path(every, task.id, task.id):
                        found[frozenset(way)] = f" {relation} ".join(way)
        return [f"that would close a cycle: {way}" for way in found.values()]

    @cached_property
    def _stored(self) -> dict[str, dict[str, list[str]]]:
        index = self._store.index
        parents = index.query("SELECT id, parent FROM tasks WHERE parent IS NOT NULL")
        return {"needs": index.edges(), "is under": {id: [parent] for id, parent in parents}}

    def write(self) -> None:
        if cycles := self.cycles():
            raise Refused("cycle", "\n".join(cycles))
        texts = {}
        for id, task in self.tasks.items():
            name = str(self._store.path(id))
            old, text = self._old.get(id, (None, ""))
            texts[id] = files.rewrite(text, old, task, name) if old else files.render(task)
            check_size(len(texts[id].encode()), name, DOCUMENT_LIMIT)
        for id, text in texts.items():
            path = self._store.path(id)
            # A link to a task stays one. Any other is not followed.
            write_atomically(path.resolve() if self._store.exists(id) else path, text.encode())
            self._store.index.enter(self.tasks[id], text)


def _within_prefix(which: Which) -> str:
    return f"{CONDITIONS[which]} AND (?1 = 'task/' OR {BEGINS})"


def namespace_of(typed: str) -> str:
    parts = [part for part in typed.removeprefix("task/").split("/") if part]
    if not all(slugify(part, "") for part in parts):
        raise Usage(
            "usage", f"{typed!r} is no namespace", "use words with / between; / alone is the root"
        )
    return "/".join(slugify(part, "") for part in parts)
