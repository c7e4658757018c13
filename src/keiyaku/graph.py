"""Graphs of what waits on what. An edge runs from the one that waits."""

from collections import Counter, deque
from collections.abc import Collection, Mapping

Edges = Mapping[str, Collection[str]]


def waiting_counts(edges: Edges) -> dict[str, int]:
    """How many others wait on each node, directly or not. Cycles count as far as they can."""
    unvisited = Counter(target for targets in edges.values() for target in targets)
    pending = [node for node in edges if edges[node] and not unvisited[node]]
    waiters: dict[str, int] = {}  # Sets of nodes, as bits.
    counts: dict[str, int] = {}
    while pending:
        node = pending.pop()
        own = waiters.pop(node, 0)
        bit, counts[node] = 1 << len(counts), own.bit_count()
        for target in edges.get(node, ()):
            waiters[target] = waiters.get(target, 0) | own | bit
            unvisited[target] -= 1
            if not unvisited[target]:
                pending.append(target)
    return counts | {node: bits.bit_count() for node, bits in waiters.items()}


def path(edges: Edges, start: str, goal: str) -> list[str] | None:
    """A shortest way of at least one step."""
    came_from: dict[str, str] = {}
    frontier = deque([start])
    while frontier and goal not in came_from:
        node = frontier.popleft()
        for target in edges.get(node, ()):
            if target not in came_from:
                came_from[target] = node
                frontier.append(target)
    if goal not in came_from:
        return None
    way = [goal, came_from[goal]]
    while way[-1] != start:
        way.append(came_from[way[-1]])
    return way[::-1]


def cycles(edges: Edges, most: int = 5) -> list[list[str]]:
    """Some cycles that share no node, each ending where it began."""
    found: list[list[str]] = []
    finished: set[str] = set()
    for root in edges:
        trail = {} if root in finished else {root: iter(edges[root])}
        while trail and len(found) < most:
            node = next(reversed(trail))
            target = next(trail[node], None)
            if target is None:
                finished.add(trail.popitem()[0])
            elif target in trail:
                walked = list(trail)
                found.append([*walked[walked.index(target) :], target])
                finished.update(trail)
                trail = {}
            elif target not in finished:
                trail[target] = iter(edges.get(target, ()))
    return found
