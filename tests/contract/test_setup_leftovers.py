import shutil

from support.contracts import ungated
from support.project import git, write

SETUP = "echo resolved >> lock; echo $$ $(date +%N) > stamp; rm -f stale"


def set_up(project, script=SETUP):
    project.commit({"lock": "pinned\n", "stale": "old\n"})
    project.settings(worktree={"create": [{"argv": ["sh", "-c", script]}]})
    return ungated(project)


def landed_paths(project):
    return project.git("diff", "--name-only", "main^", "main").split()


def test_what_setup_did_is_not_work_even_when_it_is_committed(project):
    contract = set_up(project)
    assert contract.deliver("--include-dirty", exit=1)["error"]["code"] == "empty"
    contract.commit({})
    assert "apart from what setup" in contract.deliver(exit=1)["error"]["message"]

    contract.commit({"app": "1"})
    assert not contract.deliver()["rescued"]
    assert landed_paths(project) == ["app"]


def test_what_setup_left_does_not_make_the_worktree_dirty(project):
    contract = set_up(project, f"{SETUP}; git init -q cloned").write({"app": "1"})
    git(contract.path, "add", "app")
    git(contract.path, "commit", "-qm", "Work")
    contract.deliver()
    assert landed_paths(project) == ["app"]


def test_a_file_of_setups_that_the_worker_changes_is_work(project):
    contract = set_up(project).write({"lock": "mine\n"})
    assert contract.deliver(exit=1)["error"]["message"].endswith("changes: lock")
    contract.deliver("--include-dirty")
    assert landed_paths(project) == ["lock"]


def test_setup_that_reconcile_runs_again_leaves_the_work_as_it_was(project):
    contract = set_up(project).commit({"lock": "mine\n"})
    shutil.rmtree(contract.path)
    project.run("reconcile")
    assert (contract.path / "lock").read_text() == "mine\nresolved\n"
    contract.deliver()
    assert landed_paths(project) == ["lock"]
    assert project.git("show", "main:lock") == "mine"


def test_a_conflict_is_brought_in_over_what_setup_changed(project):
    contract = set_up(project).write({"README.md": "ours\n"})
    project.commit({"README.md": "theirs\n", "lock": "newer\n"})
    contract.deliver("--materialize-conflict", exit=None)
    assert "<<<<<<<" in (contract.path / "README.md").read_text()
    assert (contract.path / "stamp").exists()
    contract.write({"README.md": "both\n"}).commit({}).deliver()
    assert landed_paths(project) == ["README.md"]


def test_an_old_file_with_other_line_endings_is_not_work(project):
    project.commit({"old.txt": "a\r\n"})
    write(project.root, {".gitattributes": "*.txt text eol=lf\n"})
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Use LF")
    contract = ungated(project)
    (contract.path / "old.txt").touch()
    assert contract.deliver(exit=1)["error"]["code"] == "empty"

    git(contract.path, "add", "--renormalize", ".")
    contract.write({"new.txt": "b\n"}).commit({}).deliver()
    assert landed_paths(project) == ["new.txt"]
