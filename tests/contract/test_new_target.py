"""A contract whose target was renamed goes on."""

import pytest

from keiyaku import Contracts, KeiyakuError, World
from keiyaku.api.operation import Caller, Session
from keiyaku.contract.landing import pull_requests
from keiyaku.forge.model import PullRequest
from keiyaku.task_link import repository
from support.contracts import document, landings
from support.hints import follow, said
from support.project import commit, git

GUESSED = "contract/record/store: keiyaku amend {} --target {}"
UNKNOWN = "contract/record/store: keiyaku amend {} --target BRANCH"


def test_status_and_deliver_name_the_command_for_a_renamed_or_deleted_target(project):
    contracts = Contracts(Session(World.at(project.root)))
    project.git("branch", "short-lived")
    renamed = contracts.bind(document(check="test ! -e broken"), gates=["verified", "reviewed"])
    deleted = contracts.bind(document("Other"), gates=[], target="short-lived")
    commit(renamed.worktree, {"a": "1"})
    contracts.deliver(renamed.id)
    project.git("branch", "-m", "main", "trunk")
    project.git("branch", "-D", "short-lived")
    project.commit({"broken": ""})

    assert f"keiyaku amend {renamed.id} --target trunk" in contracts.status(renamed.id).notes[0]
    assert "--target trunk" in said(project, "status")
    with pytest.raises(KeiyakuError, match="nowhere does not exist"):
        contracts.amend(renamed.id, target="nowhere")
    with pytest.raises(KeiyakuError, match="its own branch"):
        contracts.amend(renamed.id, target=renamed.branch)
    follow(project, said(project, "deliver", renamed.id), GUESSED)
    view = contracts.status(renamed.id)
    assert (view.target, view.setback.cause, view.notes) == ("trunk", "check-failed", ())

    follow(project, contracts.status(deleted.id).notes[0], UNKNOWN, BRANCH="trunk")
    commit(deleted.worktree, {"b": "1"})
    contracts.deliver(deleted.id)
    assert landings(project, "trunk") == [deleted.id]


def test_a_target_that_was_renamed_on_the_remote_is_found(project, tmp_path):
    remote = tmp_path / "remote.git"
    project.git("clone", "-q", "--bare", ".", str(remote))
    project.git("remote", "add", "origin", str(remote))
    contracts = Contracts(Session(World.at(project.root)))
    bound = contracts.bind(document(), target="origin/main", gates=[])
    commit(bound.worktree, {"a": "1"})
    git(remote, "branch", "-m", "main", "trunk")

    follow(project, contracts.deliver(bound.id).setback.hint, GUESSED)
    assert git(remote, "show", "trunk:a") == "1"


def test_a_pull_request_that_is_merged_after_its_target_was_renamed_lands(
    project, tmp_path, monkeypatch
):
    remote = tmp_path / "remote.git"
    project.git("clone", "-q", "--bare", ".", str(remote))
    project.git("remote", "add", "origin", str(remote))
    world = World.at(project.root)
    contracts = Contracts(Session(world))
    bound = contracts.bind(document(), target="origin/main", gates=["reviewed"])
    commit(bound.worktree, {"a": "1"})
    contracts.deliver(bound.id)
    git(remote, "branch", "-m", "main", "trunk")
    git(bound.worktree, "push", "-q", "origin", "HEAD:trunk")
    head = git(remote, "rev-parse", "trunk")
    merged = PullRequest(1, "https://forge.test/a/b/pulls/1", "merged", "", "", "trunk", head, head)
    monkeypatch.setattr(pull_requests, "find", lambda *_: merged)

    repo = repository(world)
    pull_requests.refresh(repo, None, repo.journal.get(bound.id))
    assert contracts.status(bound.id).state == "landed"


def test_a_worker_gains_nothing_by_a_new_target(project):
    world = World.at(project.root)
    project.git("remote", "add", "origin", str(project.root))
    project.git("branch", "trial")
    contracts = Contracts(Session(World.at(project.root)))
    bound = contracts.bind(document(), target="trial", gates=["reviewed"])
    commit(bound.worktree, {"a": "1"})
    contracts.review(bound.id, satisfied=True, actor="ann")

    def worker(*actions):
        return Contracts(Session(world, worker=Caller("aku/w", actions)))

    with pytest.raises(KeiyakuError, match=r"contract\.bind"):
        worker("contract.amend").amend(bound.id, target="main")
    with pytest.raises(KeiyakuError, match="only the user can first choose"):
        worker("contract.*").amend(bound.id, target="origin/main")
    moved = worker("contract.*").amend(bound.id, target="main")
    assert (moved.target, moved.gates[0].status) == ("main", "missing")
