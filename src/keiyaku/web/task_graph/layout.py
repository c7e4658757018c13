"""Places a graph in columns, so that every line runs from left to right (Sugiyama's method).

A line that passes a column takes a thin slot of its own there, and so runs through no box. Lines
of one kind from one node share those slots, which keeps a dense graph small.
"""

from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from keiyaku import graph

WIDTH = 204
HEIGHT = 68
COLUMN_GAP = 44
ROW_GAP = 12
MARGIN = 4  # Room for the ring around a box that has the focus.
SWEEPS = 4


class Edge(Struct, frozen=True):
    """`first` comes before `then`."""

    first: str
    then: str
    kind: str = ""


class Box(Struct, frozen=True):
    id: str
    x: int
    y: int


class Line(Struct, frozen=True):
    """A stretch of one or more edges, from one column to the next."""

    kind: str
    x1: int
    y1: int
    x2: int
    y2: int
    arrives: bool  # It ends at a box. Otherwise it goes on, straight through that column.

    @property
    def path(self) -> str:
        middle = (self.x1 + self.x2) // 2
        curve = f"M{self.x1} {self.y1}C{middle} {self.y1} {middle} {self.y2} {self.x2} {self.y2}"
        if self.arrives:
            return curve
        return f"{curve}h{WIDTH}"


class Layout(Struct, frozen=True):
    boxes: list[Box]  # Column by column, from the top, which is the order for a keyboard.
    lines: list[Line]
    width: int
    height: int


class _Slot(Struct, eq=False):
    """A place in a column: for a node, or with no id, for a line that passes."""

    id: str | None
    column: int
    height: int = 0
    middle: float = 0
    left: list["_Slot"] = []
    right: list["_Slot"] = []


_Columns = list[list[_Slot]]
_Link = tuple[_Slot, _Slot, str]


def lay_out(nodes: Sequence[str], edges: Iterable[Edge]) -> Layout:
    """An edge to an unknown node is left out, and so is one edge of each cycle."""
    if not nodes:
        return Layout([], [], 0, 0)
    known = set(nodes)
    kept = [edge for edge in edges if edge.first in known and edge.then in known]
    column_of = _columns_of(nodes, kept)
    kept = [edge for edge in kept if column_of[edge.first] < column_of[edge.then]]
    columns, links = _slots(nodes, kept, column_of)
    columns = _untangled(columns)
    _straighten(columns)

    slots = [slot for column in columns for slot in column]
    boxes = []
    for slot in slots:
        if slot.id is not None:
            boxes.append(Box(slot.id, _x(slot), int(slot.middle) - HEIGHT // 2))
    lines = []
    for start, end, kind in links:
        arrives = end.id is not None
        lines.append(
            Line(kind, _x(start) + WIDTH, int(start.middle), _x(end), int(end.middle), arrives)
        )
    width = max(box.x for box in boxes) + WIDTH + MARGIN
    height = max(int(slot.middle) + slot.height // 2 for slot in slots) + MARGIN
    return Layout(boxes, lines, width, height)


def _x(slot: _Slot) -> int:
    return MARGIN + slot.column * (WIDTH + COLUMN_GAP)


def _columns_of(nodes: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    before: dict[str, list[str]] = {node: [] for node in nodes}
    for edge in edges:
        before[edge.then].append(edge.first)
    column_of: dict[str, int] = {}
    for node in graph.targets_first(before, nodes):
        # What has no column yet lies on a cycle with this node.
        before[node] = [first for first in before[node] if first in column_of]
        column_of[node] = max((column_of[first] + 1 for first in before[node]), default=0)
    # A node that needs nothing stands just before the first that needs it, for a shorter line.
    for node, later in graph.reverse(before).items():
        if not before[node]:
            column_of[node] = min(column_of[then] for then in later) - 1
    return column_of


def _slots(
    nodes: Sequence[str], edges: Sequence[Edge], column_of: dict[str, int]
) -> tuple[_Columns, list[_Link]]:
    columns: _Columns = [[] for _ in range(max(column_of.values()) + 1)]
    slots = {node: _Slot(node, column_of[node], HEIGHT) for node in nodes}
    for slot in slots.values():
        columns[slot.column].append(slot)
    links: list[_Link] = []
    lanes: dict[tuple[str, str], list[_Slot]] = {}
    for edge in edges:
        lane = lanes.setdefault((edge.first, edge.kind), [slots[edge.first]])
        span = column_of[edge.then] - column_of[edge.first]
        while len(lane) < span:
            passing = _Slot(None, lane[-1].column + 1)
            columns[passing.column].append(passing)
            links.append((lane[-1], passing, edge.kind))
            lane.append(passing)
        links.append((lane[span - 1], slots[edge.then], edge.kind))
    for start, end, _ in links:
        start.right.append(end)
        end.left.append(start)
    return columns, links


def _untangled(columns: _Columns) -> _Columns:
    """Sort each column by where its neighbours are, to and fro, and keep the best order seen."""
    rank = {slot: place for column in columns for place, slot in enumerate(column)}
    best = [list(column) for column in columns]
    fewest = _crossings(columns, rank)
    for _ in range(SWEEPS):
        for side, sweep in (("left", columns), ("right", columns[::-1])):
            if not fewest:
                return best
            for column in sweep:
                _sort_by_neighbours(column, side, rank)
            crossings = _crossings(columns, rank)
            if crossings < fewest:
                fewest = crossings
                best = [list(column) for column in columns]
    return best


def _sort_by_neighbours(column: list[_Slot], side: str, rank: dict[_Slot, int]) -> None:
    """A slot with no neighbour on that side keeps its place."""
    moving = [slot for slot in column if getattr(slot, side)]
    places = [rank[slot] for slot in moving]
    moving.sort(key=lambda slot: fmean([rank[other] for other in getattr(slot, side)]))
    for place, slot in zip(places, moving, strict=True):
        column[place] = slot
        rank[slot] = place


def _crossings(columns: _Columns, rank: dict[_Slot, int]) -> int:
    count = 0
    for column in columns:
        ends: list[int] = []
        for slot in column:
            for end in sorted(rank[other] for other in slot.right):
                count += len(ends) - bisect_right(ends, end)
                insort(ends, end)
    return count


def _straighten(columns: _Columns) -> None:
    """Bring each slot level with its neighbours, as far as the order of its column allows."""
    for column in columns:
        _settle(column, [0] * len(column))
    for side, sweep in (("left", columns), ("right", columns[::-1]), ("left", columns)):
        for column in sweep:
            wanted = []
            for slot in column:
                neighbours = getattr(slot, side) or [slot]
                wanted.append(fmean([other.middle for other in neighbours]))
            _settle(column, wanted)
    top = min(column[0].middle - column[0].height // 2 for column in columns if column)
    for column in columns:
        for slot in column:
            slot.middle += MARGIN - top


def _settle(column: list[_Slot], wanted: Sequence[float]) -> None:
    """Slots that would overlap form a block, which lies where its slots want it on average."""
    offsets = []
    bottom = 0
    for slot in column:
        offsets.append(bottom + slot.height // 2)
        bottom += slot.height + ROW_GAP
    blocks: list[tuple[float, int]] = []  # The sum of the shifts that are wanted, and how many.
    for middle, offset in zip(wanted, offsets, strict=True):
        total = middle - offset
        count = 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            above_total, above_count = blocks.pop()
            total += above_total
            count += above_count
        blocks.append((total, count))
    shifts = [round(total / count) for total, count in blocks for _ in range(count)]
    for slot, offset, shift in zip(column, offsets, shifts, strict=True):
        slot.middle = offset + shift
