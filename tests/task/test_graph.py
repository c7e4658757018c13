"""The graph functions agree with brute force on small graphs, and need no deep stack."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from keiyaku import graph

NODES = "abcdefg"
nodes = st.sampled_from(NODES)
graphs = st.dictionaries(nodes, st.lists(nodes, max_size=3))


def reached_from(edges, start):
    found = set(edges.get(start, ()))
    for _ in NODES:
        for node in list(found):
            found.update(edges.get(node, ()))
    return found


def on_cycles(edges):
    return {node for node in edges if node in reached_from(edges, node)}


def is_cycle(edges, way):
    return way[0] == way[-1] and all(target in edges[node] for node, target in pairwise(way))


@given(graphs)
def test_paths_and_reachable_nodes_agree_with_brute_force(edges):
    for start in NODES:
        expected = reached_from(edges, start)
        assert graph.reachable(edges, [start]) == expected
        assert {goal for goal in NODES if graph.path(edges, start, goal)} == expected


@given(graphs)
def test_a_cycle_is_found_whenever_there_is_one(edges):
    found = graph.cycles(edges)
    assert bool(found) == bool(on_cycles(edges))
    assert all(is_cycle(edges, way) for way in found)


@given(graphs, st.lists(nodes, unique=True))
def test_every_chosen_node_on_a_cycle_is_shown_on_one(edges, chosen):
    found = graph.cycles_through(edges, chosen, most=len(NODES))
    assert set(chosen) & set().union(*found) == set(chosen) & on_cycles(edges)
    for way in found:
        assert is_cycle(edges, way)
        assert way[0] in chosen


@given(graphs)
def test_a_waiter_counts_once_however_many_ways_it_has(edges):
    forward = {}
    for node, targets in edges.items():
        forward[node] = [target for target in targets if target > node]
    counts = graph.waiting_counts(forward)
    for node in NODES:
        waiters = [other for other in forward if node in reached_from(forward, other)]
        assert counts.get(node, 0) == len(waiters)


def test_counting_stops_at_a_cycle():
    edges = {"a": ["b"], "b": ["c"], "c": ["d"], "d": ["c", "e"]}
    assert graph.waiting_counts(edges) == {"a": 0, "b": 1, "c": 2}


def test_a_chain_can_be_longer_than_the_stack_is_deep():
    edges = {str(number): [str(number + 1)] for number in range(5000)}
    assert graph.waiting_counts(edges)["5000"] == 5000
    edges["5000"] = ["0"]
    assert [len(way) for way in graph.cycles(edges)] == [5002]
    assert [len(way) for way in graph.cycles_through(edges, list(edges), most=5)] == [5002]
