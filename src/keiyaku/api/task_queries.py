"""The operations that only read tasks."""

import sys
from collections.abc import Container, Sequence
from functools import cached_property

from msgspec import Struct

from keiyaku import graph
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.task.model import Order, Row, Task, Which
from keiyaku.task.store import TaskStore

MOST_CYCLES = 20  # How many of each kind `doctor` looks for.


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


class TaskQueries(Operations):
    """The part of `Tasks` that changes nothing."""

    @cached_property
    def _store(self) -> TaskStore:
        return TaskStore(self.session.world)

    @operation("task.show", needs=None, reads=True)
    def show(self, task: str) -> Task:
        """One task, with its body."""
        return self._store.find(task)

    @operation("task.ls", needs=None, reads=True)
    def ls(
        self,
        which: Which = "unfinished",
        *,
        world: bool = False,
        parent: str | None = None,
        limit: int = DEFAULT_ROWS,
    ) -> Rows:
        """Tasks of the current namespace, or of the whole `world`, best first. With `parent`, only
        those that are under that task, at any depth."""
        store = self._store
        prefix = self._prefix(world)
        store.refresh()
        if parent is not None:
            under = store.descendants(store.names().resolve(parent))
            rows = [row for row in store.rows(which, prefix=prefix) if row.id in under]
            return Rows(rows[:limit], len(rows), store.unreadable())
        rows = store.rows(which, prefix=prefix, limit=limit)
        return Rows(rows, store.count(which, prefix=prefix), store.unreadable())

    def ready(
        self, *, world: bool = False, parent: str | None = None, limit: int = DEFAULT_ROWS
    ) -> Rows:
        """The tasks that can be started now."""
        return self.ls("ready", world=world, parent=parent, limit=limit)

    @operation("task.query", needs=None, reads=True)
    def query(
        self,
        where: str | None = None,
        *,
        world: bool = False,
        sort: Order | None = None,
        limit: int = DEFAULT_ROWS,
    ) -> Rows:
        """Tasks that match, as in `priority <= 1 and not blocked and title ~ parser`, or else the
        unfinished ones. They come best first, or in rising order of `sort` and then of id."""
        from keiyaku.task.query import in_order, select  # The quick commands start without it.

        if where is None:
            where = "state != done and state != drop"
        everything = self._everything()
        prefix = self._prefix(world)
        rows = select(where, everything.rows, self._store.names().resolve)
        rows = [row for row in rows if row.id.startswith(prefix)]
        if sort is not None:
            rows = in_order(rows, sort)
        return Rows(rows[:limit], len(rows), everything.unreadable)

    @operation("task.tree", needs=None, reads=True)
    def tree(
        self, tasks: Sequence[str] = (), *, limit: int = DEFAULT_ROWS
    ) -> Listing[tuple[int, Row]]:
        """Tasks with all that is under them, each with its depth. By default, from every root."""
        rows = {row.id: row for row in self._everything().rows}
        names = self._store.names()
        # Reading the file refuses a task that is unreadable, and so has no row.
        roots = [rows[self._store.read(names.resolve(name)).id] for name in tasks]
        if not roots:
            roots = [row for row in rows.values() if row.parent not in rows]
        found = _with_descendants(roots, rows)
        return Listing(found[:limit], len(found))

    @operation("task.doctor", needs=None, reads=True)
    def doctor(self) -> TaskProblems:
        """Unreadable files, references to nothing, and cycles."""
        everything = self._everything()
        needs = {row.id: row.needs for row in everything.rows}
        parents = {row.id: (row.parent,) for row in everything.rows if row.parent}
        found = [
            *everything.unreadable,
            *self._problems("needs", needs, readable=needs),
            *self._problems("is under", parents, readable=needs),
        ]
        return TaskProblems(found[:DEFAULT_ROWS], len(found))

    def _problems(self, relation: str, edges: graph.Edges, readable: Container[str]) -> list[str]:
        found = []
        for id, others in edges.items():
            for other in others:
                if other not in readable and not self._store.exists(other):
                    found.append(f"{id} {relation} {other}, which does not exist")
        for way in graph.cycles(edges, MOST_CYCLES):
            found.append("a cycle: " + f" {relation} ".join(way))
        return found

    def _everything(self) -> Rows:
        return self.ls("all", world=True, limit=sys.maxsize)

    def _prefix(self, world: bool) -> str:
        if world:
            return "task/"
        return self._store.prefix


def _with_descendants(roots: list[Row], rows: dict[str, Row]) -> list[tuple[int, Row]]:
    """Each root and then all that is under it, with depths. No task comes twice."""
    children = graph.reverse({row.id: [row.parent] for row in rows.values() if row.parent})
    found: dict[str, tuple[int, Row]] = {}
    pending = [(0, root) for root in reversed(roots)]
    while pending:
        depth, row = pending.pop()
        if row.id in found:
            continue
        found[row.id] = (depth, row)
        for child in reversed(children.get(row.id, [])):
            pending.append((depth + 1, rows[child]))
    return list(found.values())
