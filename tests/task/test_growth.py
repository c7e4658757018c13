"""Work grows in step with the number of tasks. It is counted in calls, and never timed."""

import cProfile
import time
from contextlib import nullcontext

import pytest

from keiyaku import KeiyakuError, Tasks, World
from keiyaku.task.index import FINE_TICK_NS
from keiyaku.task.store import TaskStore
from support.project import wait_until, write

SMALL = 30
LARGE = 360


def calls_made_by(action):
    with cProfile.Profile() as profile:
        action()
    return sum(entry.callcount for entry in profile.getstats())


def lines(count, pattern):
    return "".join(pattern.format(n=n, next=n + 1) + "\n" for n in range(count))


def write_chain(root, count):
    """Tasks in the namespace `deep`, each of which needs the next and is under it."""
    texts = {f".keiyaku/tasks/deep/t{count}.md": "---\ntitle: T\n---\n"}
    for n in range(count):
        above = f"deep/t{n + 1}"
        texts[f".keiyaku/tasks/deep/t{n}.md"] = (
            f"---\ntitle: T\nneeds: {above}\nparent: {above}\n---\n"
        )
    write(root, texts)


def assert_linear(tmp_path, prepare):
    """`prepare` takes a directory and a size, and returns the action whose work is counted."""
    calls = {}
    for size in (2, SMALL, LARGE):  # The first round loads modules and compiles patterns.
        root = tmp_path / str(size)
        root.mkdir()
        calls[size] = calls_made_by(prepare(root, size))
    assert calls[LARGE] < 1.1 * calls[SMALL] * LARGE / SMALL


PLANS = {
    "a chain": lambda size: lines(size, "+ T{n} needs=t{next}") + f"+ T{size}",
    "one title": lambda size: lines(size, "+ Same"),
    "a ring": lambda size: lines(size, "+ T{n} needs=t{next}") + f"+ T{size} needs=t0",
    "a hub of cycles": lambda size: (
        "+ Hub\n" + lines(size, "needs+=t{n}") + lines(size, "+ T{n} needs=hub")
    ),
}


@pytest.mark.parametrize("shape", PLANS)
def test_composing_takes_linear_work(tmp_path, shape):
    def prepare(root, size):
        def compose():
            outcome = nullcontext()
            if shape in ("a ring", "a hub of cycles"):
                outcome = pytest.raises(KeiyakuError, match="close a cycle")
            with outcome:
                Tasks.of(World.at(root)).compose(PLANS[shape](size))

        return compose

    assert_linear(tmp_path, prepare)


def refuse_unknown_needs(tasks, names):
    with pytest.raises(KeiyakuError, match="there is no task"):
        tasks.compose("".join(f"+ New needs={name}x\n" for name in names))


ACTIONS = {
    "tree": lambda tasks, names: tasks.tree(names),
    "under": lambda tasks, names: tasks.query(f"under = {names[-1]}"),
    "doctor": lambda tasks, names: tasks.doctor(),
    "move": lambda tasks, names: tasks.move("hold", names),
    "unknown needs": refuse_unknown_needs,
}


@pytest.mark.parametrize("action", ACTIONS)
def test_a_command_on_a_long_chain_takes_linear_work(tmp_path, action):
    def prepare(root, size):
        write_chain(root, size)
        tasks = Tasks.of(World.at(root))
        store = TaskStore(World.at(root))
        store.refresh()
        assert store.count("all") == size + 1
        # A file that was too new for a stamp is read once more, which would blur the count.
        wait_until(lambda: has_settled(root / f".keiyaku/tasks/deep/t{size - 1}.md"))
        store.refresh()
        return lambda: ACTIONS[action](tasks, [f"t{n}" for n in range(size)])

    assert_linear(tmp_path, prepare)


def has_settled(path):
    return path.stat().st_ctime_ns < time.time_ns() - FINE_TICK_NS
