"""A SIGKILL before each durable step in turn, until the command gets through untouched."""

from itertools import count
from pathlib import Path

import pytest

from keiyaku.contract.record.store import Repository
from keiyaku.system.locks import is_held
from keiyaku.world import World
from support.contracts import document, landings, ungated
from support.crashes import Crash, settle
from support.project import git, wait_until, write


def crashes(tmp_path, first=1, stride=1):
    for at in count(first, stride):
        crash = Crash(tmp_path / "steps", at)
        yield crash
        if not crash.happened:
            assert at > 4, "nothing was ever killed"
            return


def set_aside(project):
    """A crash may leave these, until the next removal of a worktree."""
    return set(project.home.glob("worktrees/*/.removing-*"))


def assert_tidy(project, worktrees):
    assert len(project.git("worktree", "list").splitlines()) == 1 + worktrees
    assert len(project.git("branch", "--list", "kei/*").splitlines()) == worktrees
    assert len(set(project.home.glob("worktrees/*/*")) - set_aside(project)) == worktrees
    assert not (project.root / ".git/index.lock").exists()


def test_a_killed_bind_leaves_a_whole_contract_or_nothing(project, tmp_path):
    for crash in crashes(tmp_path):
        project.run("bind", "-", stdin=document(), env=crash.env, exit=None)
        rows = project.json("ls", "kei/")["rows"]
        assert_tidy(project, len(rows))
        assert all(git(row["worktree"], "status", "--short") == "" for row in rows)


@pytest.mark.parametrize("first", [1, 2, 3])
def test_a_killed_delivery_lands_exactly_once(project, tmp_path, first):
    write(project.root, {"mine": "untracked"})
    lock = Repository(World.at(project.root)).locks.driver("main").path
    expected = []
    for crash in crashes(tmp_path, first, 3):
        content = f"{crash.at}\n"
        contract = ungated(project).commit({"README.md": content, f"new/{crash.at}": content})
        # With no time to watch, the command leaves a dead driver for `status` to find.
        project.run("deliver", contract.id, "--wait", "0", env=crash.env, exit=None)
        wait_until(lambda: not is_held(lock))
        moved = contract.id in landings(project)
        state = contract.status()["state"]
        assert not moved or (state == "landed" and project.git("status", "--short") == "?? mine")
        if state == "open":
            contract.deliver()
        settle(project)
        expected.append(contract.id)
        assert landings(project) == expected
        assert project.git("status", "--short") == "?? mine"
        assert (project.root / "README.md").read_text() == content
        wait_until(lambda: not is_held(lock))
        assert_tidy(project, 0)
    assert not set_aside(project)


def test_a_killed_abandon_loses_no_work(project, tmp_path):
    for crash in crashes(tmp_path):
        contract = ungated(project).commit({"a": "committed"}).write({"b": "loose"})
        project.run("abandon", contract.id, env=crash.env, exit=None)
        if contract.status()["state"] == "open":
            assert Path(contract.path, "b").read_text() == "loose"
            project.run("abandon", contract.id)
        ref = contract.status()["rescued"]
        assert [project.git("show", f"{ref}:{name}") for name in "ab"] == ["committed", "loose"]
        assert_tidy(project, 0)
    assert not set_aside(project)
