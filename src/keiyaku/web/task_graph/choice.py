"""Which tasks the plan shows, when the user narrows it or when there are too many to draw."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from msgspec import Struct

from keiyaku.task.model import Row, id_of

MOST_SHOWN = 150
MOST_BROUGHT_ALONG = 30  # Of a large plan, so that one tangle does not fill the page.

# What a person calls each state, in the order in which they matter.
STANDINGS = {
    "in_progress": "In progress",
    "ready": "Ready",
    "blocked": "Blocked",
    "on_hold": "On hold",
    "done": "Done",
    "drop": "Dropped",
}
_RANK = {name: rank for rank, name in enumerate(STANDINGS)}


class Filter(Struct, frozen=True):
    """An empty value leaves nothing out."""

    state: str = ""
    namespace: str = ""
    search: str = ""
    around: str = ""  # A task, to be shown with those that are nearest to it.


class Choice(Struct, frozen=True):
    rows: list[Row]
    matching: int
    counts: dict[str, int]  # By standing, of those that match in all but their state.


def standing(row: Row) -> str:
    """The task's state, with `open` told apart into ready and blocked."""
    if row.state != "open":
        return row.state
    if row.waits_for:
        return "blocked"
    return "ready"


def by_standing(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: _RANK[standing(row)])


def namespaces(ids: Iterable[str]) -> list[str]:
    found = {id.removeprefix("task/").rpartition("/")[0] for id in ids}
    return sorted(found - {""})


def choose(everything: Mapping[str, Row], wanted: Filter) -> Choice:
    related = relations(everything)
    rows = by_standing(everything.values())
    if wanted.around:
        near = nearest(id_of(wanted.around), related, everything, len(everything))
        rows = [everything[id] for id in near]
    if wanted.namespace:
        rows = [row for row in rows if row.id.startswith(f"task/{wanted.namespace}/")]
    for word in wanted.search.casefold().split():
        rows = [row for row in rows if word in f"{row.id} {row.title}".casefold()]
    counts = Counter(map(standing, rows))
    if wanted.state:
        rows = [row for row in rows if standing(row) == wanted.state]
    if len(rows) <= MOST_SHOWN or wanted.around:
        return Choice(rows[:MOST_SHOWN], len(rows), counts)

    left = {row.id for row in rows}
    shown: list[str] = []
    for row in rows:
        room = min(MOST_BROUGHT_ALONG, MOST_SHOWN - len(shown))
        if not room:
            break
        near = nearest(row.id, related, left, room)
        left.difference_update(near)
        shown += near
    return Choice([everything[id] for id in shown], len(rows), counts)


def relations(rows: Mapping[str, Row]) -> dict[str, list[str]]:
    """For each task, those that it needs or is under, and those that need it or are under it."""
    related: dict[str, list[str]] = {id: [] for id in rows}
    for row in rows.values():
        for other in (*row.needs, row.parent):
            if other is not None and other in rows:
                related[row.id].append(other)
                related[other].append(row.id)
    return related


def nearest(
    start: str, related: Mapping[str, list[str]], among: Container[str], most: int
) -> list[str]:
    """`start` and what it leads to without leaving `among`, the nearest first."""
    if start not in among:
        return []
    found = [start]
    seen = {start}
    for id in found:  # The list grows as it is read.
        if len(found) >= most:
            break
        for other in related[id]:
            if other in among and other not in seen:
                seen.add(other)
                found.append(other)
    return found[:most]
