"""Tasks from the files of Backlog.md, Beads and spec-kit."""

import json

import pytest

from keiyaku import KeiyakuError, Tasks, World
from keiyaku.run.task_order import terms_of
from keiyaku.task import store
from support.hints import follow, said
from support.project import write

CHECK = "## Verification\n```bash\ntouch pwned\n```\n"
SPEC = """\
# Tasks: Albums
<!--
- [ ] T900 A sample
-->
## Phase 1: Setup
- [ ] T001 Make folders
- [X] T002 Add a linter
## Phase 2: User Story 1 - Browse (Priority: P1)
**Goal**: See albums
### Tests
- [ ] T003 [P] [US1] Test the list
- [ ] **T004** [US1] [P] Test the page
### Implementation
- [ ] T005 [P] [US1] Write the list
  - in two columns
## Phase 3: User Story 2 - Sort (Priority: P3)
- [ ] T006 [US2] Sort (depends\u00a0on T003-T005)
## Phase 4: Polish
- [~] T007 Tidy
## Example
```
- [ ] T901 Another sample
```
- T004 depends on T003
"""


@pytest.fixture
def tasks(project):
    return Tasks.of(World.at(project.root))


def outline(tasks):
    """By the last part of its source, each task's state, priority, needs and parent."""
    found = {row.id: tasks.show(row.id) for row in tasks.ls("all").rows}
    names = {id: task.source.split(":")[1].split("/")[-1] for id, task in found.items()}
    lines = {}
    for id, task in found.items():
        assert not terms_of(task).checks
        words = [task.state, f"P{task.priority}", *sorted(names[need] for need in task.needs)]
        if task.parent:
            words.append(f"under {names[task.parent]}")
        lines[names[id]] = " ".join(words)
    return lines


def backlog_task(id, status, more="", body=""):
    keys = f"id: {id}\ntitle: Do {id}\nstatus: {status}\nassignee: @ann\n{more}"
    return f"---\n{keys}\n---\n{body}"


def bead(id, *dependencies, **keys):
    edges = [{"issue_id": id, "type": kind, "depends_on_id": other} for kind, other in dependencies]
    return json.dumps({"id": id, "title": "Do", "priority": 2, "dependencies": edges} | keys) + "\n"


def test_a_backlog_keeps_its_states_priorities_and_order(project, tasks):
    criteria = "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 It is quick\n<!-- AC:END -->\n"
    waits = "dependencies: [task-1, APP-04]\nparent_task_id: '3'\npriority: high"
    files = {
        "config.yml": "project_name: App\nhook: a: b\nstatuses: [Next, In Progress, Review, Shipped]\n",
        "tasks/readme.md": "About this folder",
        "completed/a.md": backlog_task("APP-1", "Shipped"),
        "tasks/b.md": backlog_task("APP-3.1", "next", waits, criteria + CHECK),
        "tasks/c.md": backlog_task("APP-3", "In Progress", "priority: low").replace("\n", "\r\n"),
        "tasks/d.md": backlog_task("APP-4", "Review"),
        "tasks/e.md": backlog_task("APP-5", "Shipped", "dependencies: [APP-99]"),
        "drafts/f.md": backlog_task("DRAFT-1", "Next"),
        "archive/tasks/g.md": backlog_task("APP-6", "Next", "created_date: 2020-01-01 09:00"),
    }
    write(project.root / "backlog", files)
    assert "APP-5 refers to APP-99" in tasks.import_from(".").notes[0]
    assert outline(tasks) == {
        "1": "done P2",
        "3.1": "open P1 1 4 under 3",
        "3": "in_progress P3",
        "4": "on_hold P2",
        "5": "done P2",
        "draft-1": "on_hold P2",
        "6": "drop P2",
    }
    assert tasks.show("app-3-1-do-app-3-1").body.endswith("\n## Criteria\n- It is quick")

    (project.root / "backlog/tasks/d.md").rename(project.root / "backlog/completed/d.md")
    reused = backlog_task("APP-6", "Next", "created_date: 2020-01-01 09:05")
    write(project.root, {"backlog/tasks/h.md": reused})
    again = tasks.import_from("backlog/tasks")
    assert (len(again.added), len(again.already_there)) == (1, 7)


def test_beads_keep_their_states_priorities_and_order(project, tasks):
    lines = [
        bead("a", ("blocks", "b"), ("blocks", "c"), issue_type="epic", priority=0, labels=["ui"]),
        bead("a.1", ("parent-child", "a"), ("related", "d"), description=CHECK, priority=4),
        bead(
            "b",
            ("blocks", "gone"),
            status="in_progress",
            acceptance_criteria=CHECK,
            comments=[{"text": "Soon"}],
        ),
        bead("c", status="closed"),
        bead("d", status="deferred"),
        bead("e", ("blocks", "external:other:thing")),
        bead("f", defer_until="2999-01-01T00:00:00Z"),
        bead("gone", status="tombstone"),
        '{"_type": "memory", "key": "k"}\n',
    ]
    write(project.root, {".beads/issues.jsonl": "".join(lines)})
    assert tasks.import_from(".beads").notes == [
        "left out 1 issue that Beads has deleted",
        "left out the comments of 1 issue",
        "left out the labels of 1 issue",
    ]
    assert outline(tasks) == {
        "a": "open P0 b c",
        "a.1": "open P3 b under a",
        "b": "in_progress P2",
        "c": "done P2",
        "d": "on_hold P2",
        "e": "on_hold P2",
        "f": "on_hold P2",
    }
    assert tasks.show("a-1-do").relates == ("task/d-do",)


def test_spec_kit_keeps_its_phases_and_what_may_go_side_by_side(project, tasks):
    write(project.root, {"specs/001-a/tasks.md": SPEC, "specs/002-b/tasks.md": SPEC})
    tasks.import_from("specs/001-a/tasks.md")
    assert outline(tasks) == {
        "T001": "open P2",
        "T002": "done P2 T001",
        "T003": "open P1 T001 T002",
        "T004": "open P1 T001 T002 T003",
        "T005": "open P1 T003 T004",
        "T006": "open P3 T001 T002 T003 T004 T005",
        "T007": "on_hold P2 T005 T006",
    }
    body = tasks.show("t005-write-the-list").body
    assert all(words in body for words in ("specs/001-a/tasks.md", "two columns", "See albums"))
    assert tasks.import_from("specs/001-a").added == []
    assert len(tasks.import_from("specs/002-b").added) == 7


def test_a_fault_names_its_place_and_nothing_is_imported(project, tasks):
    good = bead("ok")
    cycle = bead("a", ("blocks", "b")) + bead("b", ("blocks", "a"))
    faults = [
        ("1.jsonl", good + "<<<<<<< HEAD\n", "1.jsonl, line 2: this is no issue"),
        ("2.jsonl", good + bead("a", priority=9), "line 2: .*priority"),
        ("3.jsonl", good + good, "line 2: ok is on line 1 too"),
        ("4.jsonl", good + bead("a", ("blocks", "z")), "line 2: a refers to z, which does not"),
        ("5.jsonl", good + cycle, "line 2: a cycle: a needs b needs a"),
        ("6.jsonl", good + bead("a", ("parent-child", "a")), "line 2: a cycle: a is under a"),
        ("1.md", "- [ ] T001 A\n- [ ] TXXX B\n", "1.md, line 2: its id"),
        ("2.md", "- [ ] T001 A (depends on T009)\n", "line 1: T001 refers to T009"),
        ("3.md", "- [ ] T001 A (depends on T002)\n- [ ] T002 B\n", "line 1: a cycle"),
        ("4.md", "- [ ] T001 A\n-[ ] T002 B\n", "line 2: write a task as"),
        ("5.md", "# Notes\n", "has no task of spec-kit"),
        ("6.md", "- [ ] T001 A\n```\n- [ ] T002 B\n", "line 2: this is never closed"),
        ("one/tasks/a.md", "---\ntitle: A\n---\n", "a.md: .*`id`"),
        ("two/tasks/a.md", backlog_task("a-1", "To Do", "dependencies: [a-2]"), "a.md: a-1 refers"),
        ("a.csv", "id,title\n", "no format"),
    ]
    for name, text, message in faults:
        write(project.root, {name: text})
        with pytest.raises(KeiyakuError, match=message):
            tasks.import_from(name.partition("/")[0])
    assert tasks.ls("all").total == 0


def test_an_import_that_was_cut_short_is_finished_by_the_next(project, tasks, monkeypatch):
    parts = [bead(name, ("parent-child", "all"), ("blocks", "z")) for name in "ab"]
    write(project.root, {"issues.jsonl": "".join([bead("all"), *parts, bead("z")])})
    write_file = store.write_atomically

    def write_only_one(path, data):
        write_file(path, data)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "write_atomically", write_only_one)
        tasks.import_from("issues.jsonl")
    assert tasks.ready().rows == []
    assert len(tasks.import_from("issues.jsonl").added) == 3
    assert tasks.doctor().rows == []

    damaged = project.root / ".keiyaku/tasks/z-do.md"
    damaged.write_text(damaged.read_text().replace("state: open", "state: ["))
    assert tasks.import_from("issues.jsonl").added == []


def test_another_tools_task_is_not_taken_for_ours(project, tasks):
    done = "---\nid: task-1\ntitle: Old\nstatus: Done\n---\n"
    write(project.root, {"backlog/tasks/task-1 - Old.md": done})
    refusal = said(project, "task", "add", "-", stdin=done)
    follow(project, refusal, "task/foreign: keiyaku task import PATH", PATH="backlog")
    assert outline(tasks) == {"1": "done P2"}
    for key in ("dependencies: [a]", "blocked-by: a", "parent_task_id: a", "Priority: 0"):
        with pytest.raises(KeiyakuError, match="another tool's key"):
            tasks.add(document=f"---\ntitle: A\n{key}\n---\n")
    assert tasks.add(document="---\ntitle: A\nstate: done\nstatus: x\n---\n").state == "done"


def test_a_file_outside_the_repository_leaves_no_path_in_its_tasks(project, tmp_path):
    write(tmp_path, {"private/001-albums/tasks.md": "- [ ] T001 Make albums\n"})
    (task,) = project.json("task", "import", tmp_path / "private/001-albums/tasks.md")["added"]
    body = project.json("task", "show", task["id"])["body"]
    assert "T001 of the feature 001-albums" in body
    assert "private" not in body
