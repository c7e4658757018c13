"""Undoing a landing, and task files that are committed."""

import subprocess
from pathlib import Path

import pytest

from keiyaku import Contracts, KeiyakuError, Tasks, World
from keiyaku.api.operation import Caller, Session
from keiyaku.contract.commands import deliver
from support import exams
from support.contracts import document, landings
from support.crashes import Crash
from support.project import commit, write


def land(project, title, files, **options):
    contracts = Contracts.of(World.at(project.root))
    view = contracts.bind(document(title), gates=[], **options)
    commit(Path(view.worktree), files)
    assert contracts.deliver(view.id).commit
    return contracts


def refusal(operation, *arguments):
    with pytest.raises(KeiyakuError) as raised:
        operation(*arguments)
    return raised.value.code


def test_a_revert_takes_the_work_and_its_exam_out_and_the_next_worker_is_told(project):
    project.settings(checks={"tests": {"run": exams.CHECK}})
    tasks = Tasks.of(World.at(project.root))
    tasks.add("Group")
    tasks.add("Compound", body=exams.OBJECTIVE, parent="group")
    tasks.add("Later", needs=["compound"])
    project.commit(exams.PROJECT)
    project.git("add", ".keiyaku")
    project.git("commit", "-m", "Plan")
    exams.examiner(project)
    work = exams.writes({"duration.py": exams.FIXED})
    exams.scripted(
        project, "worker", exams.if_told("Why: Too slow", "echo BLOCKED: I was told", work)
    )
    tasks.move("hold", ["later"])
    project.git("commit", "-am", "Hold")
    project.run("run", "--ready", "--gates", "verified", "--examiner", "examiner")
    # The landing closed the task in the same commit, so nothing is left to commit.
    assert project.git("status", "--short") == ""
    assert project.git("show", "main").count("+state: done") == 2
    assert (project.root / exams.EXAM_PATH).exists()

    contracts = land(project, "After", {"notes": "x"}, after=["compound"])
    out = project.run("revert", "compound", "--reason", "Too slow").stdout
    assert "check tests passed" in out and "task/compound is open again" in out
    assert "built on it: kei/after (landed)" in out and "task/later (on_hold) needs" in out
    assert not (project.root / exams.EXAM_PATH).exists()
    assert (project.root / "duration.py").read_text() == exams.PROJECT["duration.py"]
    assert project.git("status", "--short") == ""
    assert contracts.status("compound").reverted_by == "kei/revert-compound"
    assert tasks.show("group").state == "open"
    assert refusal(contracts.revert, "compound") == "reverted"

    again = project.run("run", "--ready", "--gates", "verified", exit=None)
    assert "I was told" in again.stdout
    contracts.abandon("compound-2")
    assert project.git("status", "--short") == ""


def test_a_landing_keeps_the_users_edit_of_its_committed_task(project):
    project.commit({".keiyaku/tasks/a.md": "---\ntitle: A\n---\nDo it.\n"})
    write(project.root, {".keiyaku/tasks/a.md": "---\ntitle: A\nowner: me\n---\nDo it.\n"})
    land(project, "A", {"a": "a"}, task="a")
    assert "state: done" in project.git("show", "main:.keiyaku/tasks/a.md")
    unsaved = project.git("diff")
    assert "+owner: me" in unsaved and "+state" not in unsaved


def test_a_revert_that_conflicts_or_fails_a_check_is_set_back_and_can_go_on(project):
    land(project, "One", {"a": "one\n", "odd `name": "x"})
    contracts = land(project, "Two", {"a": "two\n"})
    project.settings(checks={"has-a": {"run": "test -e a"}})
    view = contracts.revert("one")
    assert (view.setback.cause, view.failure().exit_code) == ("conflict", 1)
    assert [(each.id, each.why) for each in view.built_on] == [("kei/two", "changed a")]
    assert refusal(contracts.revert, view.id) == "not-landed"
    worker = Session(World.at(project.root), worker=Caller("aku/w/00000000", ("contract.*",)))
    assert refusal(Contracts(worker).revert, "two") == "not-allowed"

    contracts.deliver(view.id, materialize_conflict=True)
    subprocess.run("git rm -q a; git commit -qm Resolve", shell=True, cwd=view.worktree, check=True)
    assert contracts.revert("one").setback.cause == "check-failed"
    commit(Path(view.worktree), {"a": "mine\n"})
    assert contracts.revert("one").commit
    assert landings(project) == ["kei/one", "kei/two", "kei/revert-one"]
    assert project.git("ls-files").split() == ["README.md", "a"]


def test_a_revert_that_is_killed_again_and_again_lands_once(project, tmp_path, monkeypatch):
    project.commit({".keiyaku/tasks/a.md": "---\ntitle: A\n---\n"})
    contracts = land(project, "A", {"a": "a"}, task="a")
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(deliver, "deliver", lambda *_: 1 / 0)  # It ends between its two steps.
        contracts.revert("a")
    for at in range(2, 40, 2):
        crash = Crash(tmp_path / "steps", at)
        project.run("revert", "a", env=crash.env, exit=None)
        if not crash.happened:
            break
    assert at > 2, "nothing was ever killed"
    project.run("reconcile")
    assert landings(project) == ["kei/a", "kei/revert-a"]
    task = Tasks.of(World.at(project.root)).show("a")
    assert (task.state, task.body.count("## Reverted")) == ("open", 1)
    assert project.git("status", "--short") == ""
