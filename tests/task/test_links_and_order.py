"""A task's first state, its links and its appended words, and lists by parent or in an order."""

import pytest

from keiyaku import KeiyakuError, Tasks, World
from support.faces import RawClient
from support.project import write
from support.workers import Shell


@pytest.fixture
def tasks(project):
    return Tasks.of(World.at(project.root))


def names(found):
    return [row.id.removeprefix("task/") for row in found.rows]


def test_a_task_begins_with_a_state_a_note_and_links_that_hold_nothing_up(project, tasks):
    tasks.compose("+ Old\n+ Near\n")
    options = ("--state", "on_hold", "--note", "Later", "--relates", "near", "--supersedes", "old")
    project.run("task", "add", "New", "--parent", "near", "--body", "One.", *options)
    new = tasks.show("new")
    assert (new.state, new.note) == ("on_hold", "Later")
    assert (new.relates, new.supersedes) == (("task/near",), ("task/old",))
    tasks.move("resume", ["new"])
    assert sorted(names(tasks.ready())) == ["near", "new", "old"]

    options = ("--append", "-", "--no-parent", "--drop-relates", "near", "--relates", "old")
    project.run("task", "update", "new", *options, stdin="Two.\n")
    with RawClient(project) as client:
        client.use("task_update", tasks=["new"], append="\n\nThree.", drop_supersedes=["old"])
    new = tasks.show("new")
    assert (new.body, new.parent) == ("One.\nTwo.\n\nThree.", None)
    assert (new.relates, new.supersedes) == (("task/old",), ())
    assert tasks.update(["old"], append="First.").rows[0].body == "First."


def test_options_that_contradict_or_name_nothing_are_refused(tasks):
    before = tasks.add("A")
    for words, attempt in {
        "not both": lambda: tasks.update(["a"], body="x", append="y"),
        "--no-parent": lambda: tasks.update(["a"], parent="a", no_parent=True),
        "relate to itself": lambda: tasks.update(["a"], relates=["a"]),
        "supersede itself": lambda: tasks.compose("@a supersedes+=a"),
        "no task task/b": lambda: tasks.add("C", supersedes=["b"]),
        "no task task/c": lambda: tasks.ready(parent="c"),
        "finished": lambda: tasks.add("C", state="finished"),
        "age": lambda: tasks.query(sort="age"),
        "ns=x": lambda: tasks.compose("ns=x\n+ C", namespace="y"),
        "related= is none of": lambda: tasks.compose("+ C related=a"),
        "no spaces": lambda: tasks.compose("+ C relates+= a"),
    }.items():
        with pytest.raises(KeiyakuError, match=words):
            attempt()
    assert names(tasks.ls("all", world=True)) == ["a"]
    assert tasks.show("a") == before


def test_an_outline_chooses_its_namespace_and_replaces_or_adds_links(tasks):
    tasks.compose("ns=lang/c\n+ A relates=b supersedes=b\n+ B\n+ C\n")
    tasks.namespace("other")
    tasks.compose("ns=\n+ D\n@task/lang/c/a relates+=@task/d,b supersedes=c\n")
    assert tasks.show("a").relates == ("task/lang/c/b", "task/d")
    assert tasks.show("a").supersedes == ("task/lang/c/c",)
    assert tasks.compose("@a relates=").rows[0].relates == ()


def test_lists_keep_to_what_is_under_a_parent(project, tasks):
    tasks.compose("+ Top\n  + Middle\n    + Low pri=0\n    + Late needs=low\n+ Apart\n")
    found = project.json("task", "ready", "--parent", "top", "--limit", "1")
    assert ([row["id"] for row in found["rows"]], found["total"]) == (["task/low"], 2)
    assert names(tasks.ls("blocked", parent="top")) == ["late"]


def test_a_query_is_sorted_before_it_is_cut(project, tasks):
    file = "---\ntitle: T\nstate: {}\npriority: {}\ncreatedAt: {}-01-01\nupdatedAt: {}-01-01\n---\n"
    files = {
        "a.md": file.format("open", 2, 2023, 2025),
        "b.md": file.format("open", 2, 2021, 2026),
        "c.md": file.format("open", 0, 2022, 2024),
        "d.md": file.format("done", 0, 2020, 2020),
    }
    write(project.root / ".keiyaku/tasks", files)
    orders = {None: "cba", "priority": "cab", "created": "bca", "updated": "cab", "id": "abc"}
    assert {sort: "".join(names(tasks.query(sort=sort))) for sort in orders} == orders
    found = project.json("task", "query", "--sort", "created", "--limit", "1")
    assert [row["id"] for row in found["rows"]] == ["task/b"]


@pytest.mark.confined
def test_a_worker_gains_no_right_by_a_first_state_and_its_appended_words_are_its_own(
    project, tasks
):
    tasks.add("Mine", body="Do it.")
    worker = Shell(project, "--allowed", "task.add", "--allowed", "task.update")
    worker(
        "for state in open in_progress done drop on_hold; do\n"
        "keiyaku task add $state --state $state; done\n"
        "keiyaku task update mine --append 'Closes #1'"
    )
    assert [row.state for row in tasks.ls("all").rows] == ["open", "on_hold"]
    assert tasks.show("mine").body == "Do it.\nCloses #1"
    assert not tasks.show("mine").is_in_users_words
