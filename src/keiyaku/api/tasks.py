"""The operations on tasks."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import graph
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.task import files
from keiyaku.task.model import Row, State, Task, Which, id_of
from keiyaku.task.store import TaskStore

Verb = Literal["start", "stop", "hold", "resume", "done", "drop", "reopen"]

MOVES: dict[Verb, tuple[State, tuple[State, ...]]] = {
    "start": ("in_progress", ("open",)),
    "stop": ("open", ("in_progress",)),
    "hold": ("on_hold", ("open", "in_progress")),
    "resume": ("open", ("on_hold",)),
    "done": ("done", ("open", "in_progress", "on_hold")),
    "drop": ("drop", ("open", "in_progress", "on_hold")),
    "reopen": ("open", ("done", "drop")),
}


class Rows(Struct, frozen=True):
    rows: list[Row]
    total: int
    unreadable: list[str]  # Each names a file, and the line at fault.


class TaskProblems(Listing[str], frozen=True):
    """What `task doctor` found, one sentence to a row."""

    def failure(self) -> KeiyakuError | None:
        if not self.rows:
            return None
        return Refused("unsound", self.rows[0])


class Tasks(Operations):
    """A task is named by its id, or by the end of it where that is unambiguous."""

    @cached_property
    def _store(self) -> TaskStore:
        return TaskStore(self.session.world)

    @operation("task.add", needs="task.add")
    def add(
        self,
        title: str | None = None,
        *,
        document: str | None = None,
        priority: int | None = None,
        needs: Sequence[str] = (),
        parent: str | None = None,
        body: str | None = None,
        namespace: str | None = None,
    ) -> Task:
        """Add a task, from a title or from the text of a task file without id and times."""
        if (title is None) == (document is None):
            raise Usage("usage", "a task needs a title or a document, and not both")
        draft = (
            files.parse(document, "", "the document")
            if document
            else Task(id="", title=title or "")
        )
        own = self._template()
        with self._store.editing() as edit:
            named = [*(need.removeprefix("task/") for need in draft.needs), *needs]
            task = replace(
                draft,
                id=edit.new_id(draft.title, namespace),
                state=own.state if self.session.worker else draft.state,
                priority=draft.priority if priority is None else priority,
                needs=tuple(dict.fromkeys(map(edit.resolve, named))),
                parent=edit.resolve(above) if (above := parent or draft.parent) else None,
                body=draft.body if body is None else body,
                created_by=own.created_by,
                created_at="",
            )
            return edit.put(task, source=document)

    @operation("task.update", needs="task.update")
    def update(
        self,
        tasks: Sequence[str],
        *,
        title: str | None = None,
        priority: int | None = None,
        needs: Sequence[str] = (),
        drop_needs: Sequence[str] = (),
        parent: str | None = None,
        body: str | None = None,
        note: str | None = None,
    ) -> Listing[Task]:
        """Change tasks. `needs` are added, and an empty `parent` is none. Ids never change."""
        given = {"title": title, "priority": priority, "parent": parent, "body": body, "note": note}
        fields = {key: value for key, value in given.items() if value is not None}
        if not (fields or needs or drop_needs):
            raise Usage("usage", "say what to change", "see keiyaku task update --help")
        with self._store.editing() as edit:
            if parent is not None:
                fields["parent"] = parent and edit.resolve(parent)
            for task in map(edit.get, tasks):
                # One that is dropped may no longer exist.
                gone = {id_of(n) if id_of(n) in task.needs else edit.resolve(n) for n in drop_needs}
                wanted = dict.fromkeys([*task.needs, *map(edit.resolve, needs)])
                task = replace(task, **fields, needs=tuple(id for id in wanted if id not in gone))
                edit.put(replace(task, parent=task.parent or None))
        return Listing(list(edit.tasks.values()), len(edit.tasks))

    @operation("task.move", needs=None)
    def move(self, verb: Verb, tasks: Sequence[str], *, note: str | None = None) -> Listing[Task]:
        """Start, stop, hold, resume, finish, drop or reopen tasks: all of them, or none."""
        self.session.require(f"task.{verb}")
        state, sources = MOVES[verb]
        with self._store.editing() as edit:
            found = [edit.get(name) for name in tasks]
            for task in found:
                if task.state in sources:
                    edit.put(replace(task, state=state, note=task.note if note is None else note))
                elif task.state != state or verb == "start":  # Only one caller starts a task.
                    hint = f"`{verb}` is for a task that is {' or '.join(sources)}"
                    raise Refused("wrong-state", f"{task.id} is {task.state}", hint)
            moved = [edit.get(task.id) for task in found]
        if verb in ("drop", "hold", "done"):
            self._mention_contracts(moved)
        return Listing(moved, len(moved))

    @operation("task.claim", needs="task.claim")
    def claim(self, *, world: bool = False) -> Task:
        """Start the best ready task. Among racing callers each task has one winner."""
        with self._store.editing() as edit:
            for row in self._store.rows("ready", prefix=self._prefix(world), limit=1):
                return edit.put(replace(edit.get(row.id), state="in_progress"))
        raise Refused("none-ready", "no task is ready", "see why with: keiyaku task blocked")

    @operation("task.compose", needs="task.compose")
    def compose(self, outline: str, *, namespace: str | None = None) -> Listing[Task]:
        """Add and edit many tasks. `+ Title` adds, `@task/id` edits, two spaces of indentation set
        the parent, and `pri=`, `needs=`, `needs+=` and `as=` end a line."""
        from keiyaku.task.compose import Plan

        plan = Plan(outline)
        for node in plan.nodes:
            self.session.require("task.update" if node.head.startswith("@") else "task.add")
        with self._store.editing() as edit:
            plan.apply(edit, self._template(), namespace)
        return Listing(list(edit.tasks.values()), len(edit.tasks))

    @operation("task.show", needs=None, reads=True)
    def show(self, task: str) -> Task:
        """One task, with its body."""
        return self._store.find(task)

    @operation("task.ls", needs=None, reads=True)
    def ls(
        self, which: Which = "unfinished", *, world: bool = False, limit: int = DEFAULT_ROWS
    ) -> Rows:
        """Tasks of the current namespace, or of the whole `world`, best first."""
        store = self._store
        prefix = self._prefix(world)
        store.refresh()
        rows = store.rows(which, prefix=prefix, limit=limit)
        return Rows(rows, store.count(which, prefix=prefix), store.unreadable())

    def ready(self, *, world: bool = False, limit: int = DEFAULT_ROWS) -> Rows:
        return self.ls("ready", world=world, limit=limit)

    @operation("task.query", needs=None, reads=True)
    def query(self, where: str, *, world: bool = False, limit: int = DEFAULT_ROWS) -> Rows:
        """Tasks that match, as in `priority <= 1 and not blocked and title ~ parser`."""
        from keiyaku.task.query import select

        everything = self._everything()
        prefix = self._prefix(world)
        rows = select(where, everything.rows, self._store.resolve)
        rows = [row for row in rows if row.id.startswith(prefix)]
        return Rows(rows[:limit], len(rows), everything.unreadable)

    @operation("task.tree", needs=None, reads=True)
    def tree(
        self, tasks: Sequence[str] = (), *, limit: int = DEFAULT_ROWS
    ) -> Listing[tuple[int, Row]]:
        """Tasks with all that is under them, each with its depth. By default, from every root."""
        rows = {row.id: row for row in self._everything().rows}
        children: dict[str | None, list[Row]] = {}
        for row in rows.values():
            children.setdefault(row.parent if row.parent in rows else None, []).append(row)
        roots = [rows[self._store.find(name).id] for name in tasks] or children.get(None, [])
        found: dict[str, tuple[int, Row]] = {}
        pending = [(0, root) for root in reversed(roots)]
        while pending:
            depth, row = pending.pop()
            if row.id not in found:
                found[row.id] = depth, row
                pending += [(depth + 1, child) for child in reversed(children.get(row.id, []))]
        return Listing(list(found.values())[:limit], len(found))

    @operation("task.namespace", needs=None)
    def namespace(self, name: str | None = None) -> str:
        """The namespace that new tasks go to and that lists show; with `name`, set it."""
        if name is not None:
            self.session.require("task.namespace")
            self._store.set_namespace(name)
        return self._store.namespace

    @operation("task.doctor", needs=None, reads=True)
    def doctor(self) -> TaskProblems:
        """Unreadable files, references to nothing, and cycles."""
        everything = self._everything()
        found, rows = everything.unreadable, everything.rows
        relations: dict[str, graph.Edges] = {
            "needs": {row.id: row.needs for row in rows},
            "is under": {row.id: (row.parent,) for row in rows if row.parent},
        }
        for relation, edges in relations.items():
            for id, others in edges.items():
                unread = (other for other in others if other not in relations["needs"])
                unknown = (other for other in unread if not self._store.exists(other))
                found += [f"{id} {relation} {other}, which does not exist" for other in unknown]
            found += [f"a cycle: {f' {relation} '.join(way)}" for way in graph.cycles(edges, 20)]
        return TaskProblems(found[:DEFAULT_ROWS], len(found))

    def _everything(self) -> Rows:
        return self.ls("all", world=True, limit=sys.maxsize)

    def _prefix(self, world: bool) -> str:
        if world:
            return "task/"
        return self._store.prefix

    def _mention_contracts(self, tasks: Sequence[Task]) -> None:
        """Closing a task does not end the work on it."""
        if (self.session.repo.state / "contracts").exists():
            from keiyaku import task_link

            for contract in task_link.repository(self.session.repo).journal.live():
                linked = contract.bound.task
                if linked and not contract.closed and any(task.id == linked.id for task in tasks):
                    words = f"{linked.id} has an open contract, which can still land"
                    self.session.progress(f"{words}; end it with: keiyaku abandon {contract.id}")

    def _template(self) -> Task:
        """Work that a worker thinks of waits for somebody's say, unless it has that say."""
        worker = self.session.worker
        held = worker and not worker.may("task.resume")
        return Task(
            id="",
            title="",
            state="on_hold" if held else "open",
            created_by=worker.id if worker else None,
        )
