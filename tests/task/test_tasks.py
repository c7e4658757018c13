import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from keiyaku import KeiyakuError, Tasks, World
from keiyaku.task import files
from keiyaku.task.model import Task
from keiyaku.task.store import TaskStore
from support.project import Project, write
from support.workers import Shell

PLAN = """\
+ Ship it pri=1 needs=parser
  Release on a Monday.
  + Lexer
  + Parser needs=lexer
+ Write docs
"""
BY_HAND = """\
---
id: task/lang/読む
title: "読む: tokens"
state: open
# why it is urgent
priority: 1
needs: []
estimate: 3
labels: [a, {b: 1.50}]
createdAt: 2026-03-01T10:00:00.000Z
---
Body.
"""


@pytest.fixture
def tasks(project):
    return Tasks.of(World.at(project.root))


def ids(found):
    return [row.id.removeprefix("task/") for row in found.rows]


def test_a_plan_is_worked_in_order_outside_git(tmp_path):
    (tmp_path / "plain").mkdir()
    place = Project(tmp_path / "plain")
    assert place.json("task", "ready")["total"] == 0
    assert os.listdir(place.root) == []
    place.run("task", "compose", "-", stdin=PLAN)
    shown = place.json("task", "show", "ship-it")
    assert (shown["body"], shown["needs"]) == ("Release on a Monday.", ["task/parser"])
    assert "  task/lexer" in place.run("task", "tree", "ship-it").stdout
    assert "-->" in place.run("task", "graph").stdout
    for expected in ("lexer", "parser", "ship-it", "write-docs"):
        assert place.json("task", "claim")["id"] == f"task/{expected}"
        place.run("task", "done", expected)
    assert place.json("task", "claim", exit=1)["error"]["code"] == "none-ready"


def test_a_faulty_plan_writes_nothing_and_names_every_fault(project):
    plan = "+ A needs=b pri=9\n+ B needs=a\n   + C needs=nobody\n@task/gone\n"
    faults = "\n".join(project.json("task", "compose", "-", stdin=plan, exit=1)["faults"])
    for words in ("line 1: pri", "line 3: indent", "task/nobody", "line 4", "close a cycle"):
        assert words in faults
    assert len(faults.splitlines()) == 5
    assert project.git("status", "--short") == ""


def test_thirty_two_processes_at_once_lose_no_edit_and_share_no_task(project, tasks):
    tasks.add("Shared", needs=[], priority=3)
    tasks.move("hold", ["shared"])

    def work(_):
        id = project.json("task", "add", "Same")["id"]
        project.run("task", "update", "shared", "--needs", id)
        return project.json("task", "claim")["id"]

    with ThreadPoolExecutor(32) as pool:
        claimed = list(pool.map(work, range(32)))
    assert len(set(claimed)) == 32
    assert set(tasks.show("shared").needs) == set(claimed)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (
            "---\ntitle: A\n<<<<<<< HEAD\nstate: done\n=======\nstate: open\n>>>>>>> theirs\n---\n",
            3,
        ),
        ("---\ntitle: A\nstate: finished\n---\n", 3),
        ("---\ntitle: A\nneed: [x]\n---\n", 3),
        ("---\ntitle: a: b\n---\n", 2),
    ],
)
def test_a_bad_file_is_named_and_holds_up_only_its_dependents(project, tasks, text, line):
    tasks.compose("+ A\n+ B needs=a\n+ C")
    tasks.move("done", ["a"])
    write(project.root, {".keiyaku/tasks/a.md": text})
    ready = tasks.ready()
    assert ids(ready) == ["c"]
    assert f"a.md, line {line}" in ready.unreadable[0]
    assert f"a.md, line {line}" in project.run("task", "doctor", exit=1).stdout


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(project, tasks):
    tasks.add("A")
    path = project.root / ".keiyaku/tasks/a.md"
    for was, state in [("open", "done"), ("done", "open")] * 20:
        times = path.stat()
        path.write_text(path.read_text().replace(was, state))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert tasks.ls("all").rows[0].state == state


def test_a_cycle_is_refused_and_shown(tasks):
    tasks.compose("+ A\n  + B needs=a\n+ C needs=b")
    with pytest.raises(KeiyakuError, match="task/a needs task/c needs task/b needs task/a"):
        tasks.update(["a"], needs=["c"])
    with pytest.raises(KeiyakuError, match="task/a is under task/b is under task/a"):
        tasks.update(["a"], parent="b")


@pytest.mark.parametrize("title", ["no", "1.10", "a: b", "../x", "解析", "null", "# ?"])
def test_a_title_comes_back_as_typed(project, tasks, title):
    id = tasks.add(title).id
    (path,) = (project.root / ".keiyaku/tasks").iterdir()
    assert (
        tasks.show(id).title == yaml.safe_load(path.read_text().split("---")[1])["title"] == title
    )


@given(st.text(min_size=1), st.text())
def test_any_text_survives_a_file(title, note):
    task = Task(id="task/a", title=title, note=note)
    assert files.parse(files.render(task), task.id, "a.md") == task


@pytest.mark.parametrize("saved", [BY_HAND, "\ufeff" + BY_HAND.replace("\n", "\r\n")])
def test_a_rewrite_keeps_all_that_it_does_not_change(project, tasks, saved):
    write(project.root, {".keiyaku/tasks/lang/読む.md": saved})
    tasks.move("start", ["読む"])
    lines = (project.root / ".keiyaku/tasks/lang/読む.md").read_text().splitlines()
    assert [line for line in lines if not line.startswith("updatedAt")] == BY_HAND.replace(
        "open", "in_progress"
    ).splitlines()


def test_a_task_from_stdin_keeps_its_other_keys(project):
    added = project.json("task", "add", "-", stdin="---\ntitle: A\nestimate: 3\n---\nWhy.")
    assert (added["id"], added["body"]) == ("task/a", "Why.")
    assert "estimate: 3\nid: task/a" in (project.root / ".keiyaku/tasks/a.md").read_text()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("priority <= 1", ["ship-it"]),
        ("ready and not title ~ 'DOCS'", ["lexer"]),
        ("under = ship-it and (blocked = true or id = lexer)", ["lexer", "parser"]),
        ("blocks = ship-it", ["parser"]),
        ("parent = none and needs != parser and created > 2020", ["write-docs"]),
    ],
)
def test_a_query_selects_the_tasks_that_match(tasks, where, expected):
    tasks.compose(PLAN)
    assert ids(tasks.query(where)) == expected


@pytest.mark.parametrize(
    "where", ["", "stat = open", "state = shut", "(ready", "ready ready", "title =", "(" * 999]
)
def test_a_bad_query_is_refused(tasks, where):
    with pytest.raises(KeiyakuError):
        tasks.query(where)


def test_a_list_shows_the_current_namespace_and_a_need_can_leave_it(tasks):
    tasks.add("Outer")
    tasks.namespace("lang")
    assert tasks.add("Inner", needs=["outer"]).id == "task/lang/inner"
    assert (ids(tasks.ls()), ids(tasks.ls(world=True))) == (["lang/inner"], ["outer", "lang/inner"])


def test_the_index_is_disposable(project):
    project.run("task", "compose", "-", stdin=PLAN)
    before = project.json("task", "ls")
    for path in project.root.glob(".git/keiyaku/tasks.sqlite*"):
        path.write_bytes(b"junk" * 2000)
    assert project.json("task", "ls") == before


@pytest.mark.confined
def test_a_worker_only_proposes_tasks(project, tasks):
    tasks.add("Mine")
    shell = Shell(project)
    shell("keiyaku task add Idea")
    assert (tasks.show("idea").state, tasks.show("idea").created_by) == ("on_hold", shell.id)
    assert '"not-allowed"' in shell("keiyaku --json task done mine")
    assert not shell.succeeds("sed -i s/open/done/ .keiyaku/tasks/mine.md")
    assert "task/mine" in shell("keiyaku status")


def test_a_file_that_goes_at_once_leaves_no_ghost_and_a_whole_id_is_exact(project, tasks):
    tasks.add("A", namespace="other")
    tasks.add("A")
    (project.root / ".keiyaku/tasks/a.md").unlink()
    assert ids(tasks.ready()) == ["other/a"]
    with pytest.raises(KeiyakuError, match="no task task/a"):
        tasks.show("task/a")


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_below_one_is_refused(tasks, limit):
    with pytest.raises(KeiyakuError, match="at least 1"):
        tasks.tree(limit=limit)


def test_in_a_fence_nothing_is_a_directive(tasks):
    code = "````diff\n+ added\n```\n@cache\npri=0\n````"
    first, second = tasks.compose(f"+ A\n{code}\n+ B").rows
    assert (first.body, first.priority, second.title) == (code, 2, "B")


@pytest.mark.parametrize("plan", ["+ A\n```\n+ B", "+ A\n+ B\n+ C needs=a, b", "+ A pri = 1"])
def test_a_plan_that_could_be_misread_is_refused(tasks, plan):
    with pytest.raises(KeiyakuError, match=r"never closed|no spaces"):
        tasks.compose(plan)


def test_a_task_file_that_is_a_link_stays_one(project, tasks):
    tasks.add("A")
    path = project.root / ".keiyaku/tasks/a.md"
    path.symlink_to(path.rename(project.root / "kept.md"))
    tasks.move("done", ["a"])
    assert "state: done" in (project.root / "kept.md").read_text()
    path.with_name("b.md").symlink_to(project.root / "elsewhere")
    tasks.add("B")
    assert not (project.root / "elsewhere").exists()


def test_the_doctor_s_result_says_whether_it_is_a_failure(project, tasks):
    tasks.compose("+ A\n+ B needs=a")
    assert tasks.doctor().failure() is None
    (project.root / ".keiyaku/tasks/a.md").unlink()
    failure = tasks.doctor().failure()
    assert failure.code == "unsound"
    assert failure.message == "task/b needs task/a, which does not exist"


def test_a_name_is_the_end_of_exactly_one_id(tasks):
    tasks.add("C", namespace="a/b")
    tasks.add("C", namespace="x")
    assert tasks.show("b/c").id == "task/a/b/c"
    with pytest.raises(KeiyakuError, match="could be"):
        tasks.show("c")
    with pytest.raises(KeiyakuError, match="did you mean task/a/b/c"):
        tasks.move("done", ["a/b/d"])


def test_each_cycle_of_a_plan_is_reported_once(tasks):
    with pytest.raises(KeiyakuError) as refusal:
        tasks.compose("+ A needs=b\n+ B needs=a\n+ C needs=c,a\n+ D needs=a")
    assert refusal.value.details["faults"] == [
        "that would close a cycle: task/b needs task/a needs task/b",
        "that would close a cycle: task/c needs task/c",
    ]


def test_needs_are_replaced_and_added_in_the_order_of_the_plan(tasks):
    tasks.compose("+ A\n+ B\n+ C\n+ D needs=a")
    assert tasks.compose("@d needs+=b\n@d needs+=a").rows[0].needs == ("task/a", "task/b")
    assert tasks.compose("@d needs+=a needs=c\nneeds+=b").rows[0].needs == ("task/c", "task/b")


def test_a_very_long_list_of_needs_does_not_become_the_title(tasks):
    last = tasks.compose("+ A\n+ B needs=" + "a," * 3000).rows[-1]
    assert (last.title, last.needs) == ("B", ("task/a",))


@pytest.mark.parametrize(
    ("plan", "waits"),
    [
        ("+ Whole", False),
        ("+ Whole\n  + Part", True),
        ("+ Whole\n  + Part needs=whole", False),
        ("+ Whole\n  + Part\n    + Detail needs=whole", False),
        ("+ Whole\n  + Part needs=whole\n  + Free", True),
    ],
)
def test_a_parent_waits_only_for_parts_that_do_not_wait_for_it(project, tasks, plan, waits):
    tasks.compose(plan)
    assert TaskStore(World.at(project.root)).waits_for_parts("task/whole") == waits
