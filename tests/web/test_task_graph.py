"""Which tasks the plan draws, and where."""

import random
import time
from itertools import combinations

from keiyaku.task.model import Row
from keiyaku.web.task_graph import choice, picture
from keiyaku.web.task_graph.choice import MOST_SHOWN, Filter
from keiyaku.web.task_graph.layout import HEIGHT, WIDTH, Edge, lay_out


def row(name, needs=(), parent=None, state="open"):
    ids = tuple(f"task/{need}" for need in needs)
    return Row(f"task/{name}", name, state, 2, parent and f"task/{parent}", ids, ids, 0, "", "")


def by_id(*rows):
    return {each.id: each for each in rows}


def drawn_edges(layout):
    """What a reader finds by following the lines from box to box."""
    starts = {(box.x + WIDTH, box.y + HEIGHT // 2): box.id for box in layout.boxes}
    ends = {(box.x, box.y + HEIGHT // 2): box.id for box in layout.boxes}
    found = set()
    for line in sorted(layout.lines, key=lambda line: line.x1):
        first = starts[line.x1, line.y1]
        if line.arrives:
            found.add(Edge(first, ends[line.x2, line.y2], line.kind))
        else:
            assert (line.x2 + WIDTH, line.y2) not in starts
            starts[line.x2 + WIDTH, line.y2] = first
    return found


def crossings(layout):
    pairs = combinations(layout.lines, 2)
    return sum(a.x1 == b.x1 and (a.y1 - b.y1) * (a.y2 - b.y2) < 0 for a, b in pairs)


def test_nothing_overlaps_and_every_edge_goes_one_way():
    for seed in range(200):
        chance = random.Random(seed)
        nodes = [f"n{number}" for number in range(chance.randint(1, 25))]
        has_cycles = seed % 2
        edges = []
        for _ in range(chance.randint(0, 40)):
            pair = chance.choices([*nodes, "missing"], k=2)
            if has_cycles or pair[0] < pair[1]:
                edges.append(Edge(*pair, chance.choice("ab")))
        layout = lay_out(nodes, edges)

        assert layout == lay_out(nodes, edges), seed
        assert sorted(box.id for box in layout.boxes) == sorted(nodes), seed
        for box in layout.boxes:
            assert 0 <= box.x <= layout.width - WIDTH, seed
            assert 0 <= box.y <= layout.height - HEIGHT, seed
        for a, b in combinations(layout.boxes, 2):
            assert abs(a.x - b.x) > WIDTH or abs(a.y - b.y) > HEIGHT, seed
        for line in layout.lines:
            assert line.x1 < line.x2, seed
            assert 0 <= line.y2 <= layout.height, seed
            hit = [b for b in layout.boxes if b.x == line.x2 and 0 <= line.y2 - b.y <= HEIGHT]
            assert len(hit) == line.arrives, seed
        real = {edge for edge in edges if "missing" not in (edge.first, edge.then)}
        assert drawn_edges(layout) <= real, seed
        assert has_cycles or drawn_edges(layout) == real, seed


def test_a_tree_has_no_crossing_in_whatever_order_it_comes():
    for seed in range(30):
        chance = random.Random(seed)
        nodes = [str(number) for number in range(30)]
        edges = [Edge(chance.choice(nodes[:place]), nodes[place]) for place in range(1, 30)]
        chance.shuffle(nodes)
        assert crossings(lay_out(nodes, edges)) == 0, seed


def test_tasks_are_sorted_into_graphs_families_and_a_list():
    rows = by_id(
        row("whole"),
        row("first", parent="whole"),
        row("second", ["first"], parent="whole"),
        row("chores"),
        row("sweep", parent="chores"),
        row("hen", ["egg"]),
        row("egg", ["hen"]),
        row("orphan", ["gone"]),
        row("old", state="done"),
    )
    drawn = picture.draw(list(rows.values()), rows)
    assert drawn_edges(drawn.unfinished.graphs[0]) == {
        Edge("task/first", "task/second", "waits"),
        Edge("task/second", "task/whole", "part"),
    }
    assert drawn.unfinished.families == [["task/chores", "task/sweep"]]
    assert drawn.unfinished.alone == ["task/orphan"]
    assert drawn.finished.alone == ["task/old"]
    assert drawn.cycles == [["task/hen", "task/egg", "task/hen"]]
    remarks = [drawn.nodes[f"task/{name}"].remark for name in ("first", "egg", "orphan")]
    assert remarks == ["in whole", "on a cycle", "needs 1 missing"]


def test_ten_thousand_tasks_are_shown_in_part_and_quickly():
    rows = by_id(
        *(row(f"long/{n}", [f"long/{n - 1}"]) for n in range(1, 9850)),
        *(row(f"dense/{n}", [f"dense/{m}" for m in range(n)]) for n in range(150)),
        row("long/0", state="in_progress"),
    )

    def shown(**wanted):
        began = time.process_time()
        chosen = choice.choose(rows, Filter(**wanted))
        drawn = picture.draw(chosen.rows, rows)
        assert time.process_time() - began < 2
        return chosen.matching, [id.removeprefix("task/") for id in drawn.nodes]

    matching, names = shown()
    assert (matching, len(names), names[0]) == (10_000, MOST_SHOWN, "long/0")
    assert shown(namespace="dense")[0] == 150
    assert shown(state="ready") == (1, ["dense/0"])
    assert shown(search="LONG 9849") == (1, ["long/9849"])
    assert {"long/4930", "long/5070"} < set(shown(around="long/5000")[1])
    assert shown(around="nowhere") == (0, [])
