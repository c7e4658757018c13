"""Sorts the tasks that are shown into graphs, families and a list of those that stand alone."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from keiyaku import graph
from keiyaku.task.model import CLOSED, Row
from keiyaku.web.task_graph import choice
from keiyaku.web.task_graph.layout import Edge, Layout, lay_out

MOST_CYCLES = 5


class Node(Struct, frozen=True):
    row: Row
    standing: str
    remark: str  # What the lines do not tell.
    is_faulty: bool


class Section(Struct, frozen=True):
    graphs: list[Layout] = []
    families: list[list[str]] = []  # A task and then its parts, where none needs another.
    alone: list[str] = []


class Picture(Struct, frozen=True):
    nodes: dict[str, Node]
    unfinished: Section
    finished: Section  # Groups in which every task is closed.
    finished_count: int
    cycles: list[list[str]]


def draw(shown: Sequence[Row], everything: Mapping[str, Row]) -> Picture:
    rows = {row.id: row for row in choice.by_standing(shown)}
    needs = {row.id: row.waits_for for row in rows.values()}
    cycles = graph.cycles_through(needs, list(rows), MOST_CYCLES)
    on_cycle = {id for way in cycles for id in way}
    nodes = {id: _node(row, rows, everything, id in on_cycle) for id, row in rows.items()}

    related = choice.relations(rows)
    unfinished = Section()
    finished = Section()
    finished_count = 0
    left = set(rows)
    for id in rows:
        members = choice.nearest(id, related, left, len(rows))
        left.difference_update(members)
        group = {member: rows[member] for member in members}
        if not group:
            continue
        if all(row.state in CLOSED for row in group.values()):
            finished_count += len(group)
            _add(finished, group)
        else:
            _add(unfinished, group)
    return Picture(nodes, unfinished, finished, finished_count, cycles[:MOST_CYCLES])


def _add(section: Section, group: dict[str, Row]) -> None:
    if len(group) == 1:
        section.alone.extend(group)
        return
    edges = _needs(group)
    parents = {row.parent for row in group.values() if row.parent and row.parent in group}
    if not edges and len(parents) == 1:
        parts = [row.id for row in choice.by_standing(group.values()) if row.id not in parents]
        section.families.append([*parents, *parts])
    else:
        section.graphs.append(lay_out(list(group), edges + _parts(group)))


def _needs(group: Mapping[str, Row]) -> list[Edge]:
    edges = []
    for row in group.values():
        for need in row.needs:
            if need in row.waits_for and need in group:
                edges.append(Edge(need, row.id, "waits"))
            elif need in group:
                edges.append(Edge(need, row.id, "met"))
    return edges


def _parts(group: Mapping[str, Row]) -> list[Edge]:
    """A parent comes after its parts. A part that another part needs leads there already."""
    before = {row.id: list(row.needs) for row in group.values()}
    needed_within = {(need, row.parent) for row in group.values() for need in row.needs}
    edges = []
    for row in group.values():
        parent = row.parent
        if not parent or parent not in group or (row.id, parent) in needed_within:
            continue
        # A part may need its parent, and then the need is the line that matters.
        if row.id not in before[parent] and not graph.path(before, row.id, parent):
            before[parent].append(row.id)
            edges.append(Edge(row.id, parent, "part"))
    return edges


def _node(
    row: Row, shown: Mapping[str, Row], everything: Mapping[str, Row], is_on_cycle: bool
) -> Node:
    standing = choice.standing(row)
    missing = [need for need in row.waits_for if need not in everything]
    unseen = [need for need in row.waits_for if need not in shown]
    remark = ""
    if is_on_cycle:
        remark = "on a cycle"
    elif missing:
        remark = f"needs {len(missing)} missing"
    elif unseen:
        remark = f"needs {len(unseen)} not shown"
    elif row.parent and row.parent in everything:
        remark = f"in {everything[row.parent].title}"
    return Node(row, standing, remark, is_on_cycle or bool(missing))
