"""Graphs of what waits on what. An edge runs from the node that waits to the one it waits on.

Nothing here is recursive, because a chain can be far longer than Python's stack is deep.
"""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping

Edges = Mapping[str, Collection[str]]


def waiting_counts(edges: Edges) -> dict[str, int]:
    """How many others wait on each node, directly or not. Counting stops at a cycle.

    A waiter that can reach a node by two ways must count once, so such waiters are kept in sets,
    with one bit for each. All other waiters are simply added up, which keeps a chain linear.
    """
    order = _waiters_first(edges)
    forking = _leading_to_a_fork(edges, order)
    bits_used = 0
    sets: dict[str, int] = {}
    sums: dict[str, int] = {}
    counts: dict[str, int] = {}
    for node in order:
        own_set = sets.pop(node, 0)
        own_sum = sums.pop(node, 0)
        counts[node] = own_sum + own_set.bit_count()
        if node in forking:
            own_set |= 1 << bits_used
            bits_used += 1
        else:
            own_sum += 1
        for target in edges.get(node, ()):
            sets[target] = sets.get(target, 0) | own_set
            sums[target] = sums.get(target, 0) + own_sum
    # The nodes that are left lie on a cycle, or a cycle waits on them.
    for node, own_set in sets.items():
        counts[node] = sums[node] + own_set.bit_count()
    return counts


def _waiters_first(edges: Edges) -> list[str]:
    """Each node after all that wait on it. Cycles, and what they wait on, are left out."""
    waiters_left = Counter(target for targets in edges.values() for target in targets)
    pending = [node for node in edges if edges[node] and node not in waiters_left]
    order = []
    while pending:
        node = pending.pop()
        order.append(node)
        for target in edges.get(node, ()):
            waiters_left[target] -= 1
            if not waiters_left[target]:
                pending.append(target)
    return order


def _leading_to_a_fork(edges: Edges, order: list[str]) -> set[str]:
    """The nodes that have several targets, and all that wait on one of those."""
    found: set[str] = set()
    for node in reversed(order):
        targets = edges.get(node, ())
        if len(targets) > 1 or not found.isdisjoint(targets):
            found.add(node)
    return found


def reverse(edges: Edges) -> dict[str, list[str]]:
    """The same graph, with every edge turned round."""
    turned: dict[str, list[str]] = {}
    for node, targets in edges.items():
        for target in targets:
            turned.setdefault(target, []).append(node)
    return turned


def reachable(edges: Edges, starts: Iterable[str]) -> set[str]:
    """The nodes that are one step or more from any of `starts`."""
    found: set[str] = set()
    pending = list(starts)
    while pending:
        for target in edges.get(pending.pop(), ()):
            if target not in found:
                found.add(target)
                pending.append(target)
    return found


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
        if root in finished:
            continue
        # The way from the root to here, and for each node on it the targets still to be tried.
        trail = {root: iter(edges[root])}
        while trail and len(found) < most:
            node = next(reversed(trail))
            target = next(trail[node], None)
            if target is None:
                trail.popitem()
                finished.add(node)
            elif target in trail:
                walked = list(trail)
                found.append([*walked[walked.index(target) :], target])
                finished.update(trail)
                break
            elif target not in finished:
                trail[target] = iter(edges.get(target, ()))
    return found


def cycles_through(edges: Edges, nodes: Collection[str], most: int) -> list[list[str]]:
    """A shortest cycle from each of `nodes` that lies on one, unless an earlier cycle holds it.

    Each cycle costs a search of its strongly connected component. So that the work stays linear,
    no more than `most` are taken from one component.
    """
    wanted = set(nodes)
    rank = {node: number for number, node in enumerate(nodes)}
    found: list[list[str]] = []
    for component in _strong_components(edges, nodes):
        inside: dict[str, list[str]] = {}
        for node in component:
            inside[node] = [target for target in edges.get(node, ()) if target in component]
        own: list[list[str]] = []
        for node in sorted(component & wanted, key=rank.__getitem__):
            if node not in wanted or len(own) == most:
                continue
            way = path(inside, node, node)
            if way:
                own.append(way)
                wanted.difference_update(way)
        found += own
    return sorted(found, key=lambda way: rank[way[0]])


def _strong_components(edges: Edges, roots: Iterable[str]) -> Iterator[set[str]]:
    """Split all that `roots` reach into groups whose nodes reach each other (Kosaraju's method)."""
    order = targets_first(edges, roots)
    waiters = reverse({node: edges.get(node, ()) for node in order})
    placed: set[str] = set()
    for first in reversed(order):
        if first in placed:
            continue
        placed.add(first)
        component = [first]
        for node in component:  # The list grows as it is read.
            for waiter in waiters.get(node, ()):
                if waiter not in placed:
                    placed.add(waiter)
                    component.append(waiter)
        yield set(component)


def targets_first(edges: Edges, roots: Iterable[str]) -> list[str]:
    """All that `roots` reach, in the order in which a depth-first search finishes with them."""
    order = []
    seen: set[str] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        trail = [(root, iter(edges.get(root, ())))]
        while trail:
            node, targets = trail[-1]
            target = next(targets, None)
            if target is None:
                trail.pop()
                order.append(node)
            elif target not in seen:
                seen.add(target)
                trail.append((target, iter(edges.get(target, ()))))
    return order
