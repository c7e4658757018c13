import shutil
from pathlib import Path

import pytest

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.world import World
from support.contracts import Bound, landings, ungated
from support.hints import follow
from support.project import Project, git, wait_until, write
from support.workers import Shell


def reconcile(project, **options):
    said = [row["message"] for row in project.json("reconcile", **options)["rows"]]
    assert project.json("reconcile", **options)["rows"] == []
    return "\n".join(said)


def test_a_deleted_worktree_comes_back_with_what_was_staged(project):
    contract = ungated(project).commit({"a": "1"}).write({"b": "2"})
    git(contract.path, "add", "b")
    shutil.rmtree(contract.path)
    diagnosis = project.run("doctor", exit=1).stdout
    assert "from its branch" in follow(project, diagnosis, "upkeep/doctor: keiyaku reconcile {}")
    assert git(contract.path, "status", "--short") == "A  b"
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_with_worktree_branch_and_ref_gone_the_delivery_comes_back(project):
    contract = Bound(project).commit({"a": "1"}).write({"b": "2"})
    contract.deliver("--include-dirty")
    ref = project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku/delivered")
    project.git("worktree", "remove", "--force", contract.path)
    assert "from its last delivery" in reconcile(project)
    project.git("worktree", "remove", "--force", contract.path)
    project.git("branch", "-D", contract.receipt["branch"])
    project.git("update-ref", "-d", ref)
    assert ref in reconcile(project)
    assert contract.approve()["state"] == "landed"
    assert (project.root / "b").read_text() == "2"


@pytest.mark.parametrize("damage", ["moved", "pruned", "branch"])
def test_edits_survive_the_repair_of_a_damaged_worktree(project, tmp_path, damage):
    contract = ungated(project).commit({"a": "1"}).write({"a": "2"})
    head, away = git(contract.path, "rev-parse", "HEAD"), tmp_path / "away"
    if damage == "moved":
        project.git("worktree", "move", contract.path, away)
    elif damage == "pruned":
        contract.path.rename(away)
        project.git("worktree", "prune")
        away.rename(contract.path)
    else:
        project.git("update-ref", "-d", f"refs/heads/{contract.receipt['branch']}")
    assert reconcile(project)
    assert git(contract.path, "rev-parse", "HEAD") == head
    assert git(contract.path, "status", "--short") == " M a"


@pytest.mark.parametrize("what", ["repository", "home"])
def test_workers_and_worktrees_follow_a_move(project, tmp_path, monkeypatch, what):
    contract = ungated(project).write({"a": "1"})
    inside, outside = Shell(project, "--workdir", contract.path), Shell(project)
    if what == "repository":
        project.root = project.root.rename(tmp_path / "renamed é")
    else:
        project.home = project.home.rename(tmp_path / "other-home")
        monkeypatch.setenv("KEIYAKU_HOME", str(project.home))
    assert reconcile(project)
    assert outside("pwd") == str(project.root)
    assert inside.succeeds("git add a && git commit -m a")
    assert contract.deliver()["state"] == "landed"


@pytest.mark.parametrize("reconciled", [False, True])
def test_a_copy_leaves_the_originals_worktrees_alone(project, tmp_path, reconciled):
    contract = ungated(project).write({"a": "1"})
    copy = Project(Path(shutil.copytree(project.root, tmp_path / "copy")))
    if reconciled:
        assert "copied its worktree" in reconcile(copy)
        own = Path(copy.json("status", contract.id)["worktree"])
        assert own != contract.path
        assert git(own, "status", "--short") == "?? a"
    copy.run("abandon", contract.id)
    assert git(contract.path, "rev-parse", "--git-common-dir") == str(project.root / ".git")
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_a_blocked_landing_is_tried_again(project):
    contract = ungated(project).commit({"a": "1"})
    write(project.root, {"a": "mine"})
    contract.deliver(exit=1)
    project.run("reconcile", exit=1)
    write(project.root, {"a": None})
    assert "landed" in reconcile(project)
    assert landings(project) == [contract.id]


def test_a_kept_worktree_goes_once_it_can(project):
    contract = ungated(project).commit({"a": "1"})
    project.settings(worktree={"destroy": [{"argv": ["false"]}]})
    contract.deliver()
    assert "stays" in project.run("reconcile", exit=1).stdout
    project.settings()
    assert "removed its worktree" in reconcile(project)
    assert not contract.path.exists()


def test_a_copys_worker_never_works_in_the_original(project, tmp_path):
    shell = Shell(project)
    wait_until(lambda: not WorkerStore(World.at(project.root)).worker(shell.id).supervisor_id)
    copy = Project(Path(shutil.copytree(project.root, tmp_path / "copy")))
    refused = copy.run("ask", shell.id, "touch stray", exit=None)
    follow(copy, refused.stdout + refused.stderr, "akuma/supervisor/relocate: keiyaku reconcile")
    assert copy.json("ask", shell.id, "pwd")["answer"].endswith(str(copy.root))
    assert not (project.root / "stray").exists()


def test_a_worktree_is_named_where_it_is_now(project, tmp_path, monkeypatch):
    contract = ungated(project)
    home = project.home.rename(tmp_path / "other-home")
    monkeypatch.setenv("KEIYAKU_HOME", str(home))
    now = home / contract.path.relative_to(project.home)
    assert contract.status()["worktree"] == str(now)
