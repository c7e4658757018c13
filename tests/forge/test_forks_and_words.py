"""On a real Gitea: a contributor with only a fork, a new base, and whose words close an issue."""

import pytest

from keiyaku import Contracts, World
from keiyaku.api.operation import Session
from keiyaku.contract.landing import head_branch
from keiyaku.contract.record.entries import Account
from keiyaku.forge.model import Address
from keiyaku.task_link import repository
from support.contracts import document
from support.gitea import Repository
from support.hints import follow
from support.project import commit, wait_until


class Guarded(Repository):
    def _drop_hooks(self, owner, *names):
        """It is Gitea's `pre-receive` hook that refuses the push of somebody who may only read."""
        if owner == "maintainer":
            names = ["update"]
        super()._drop_hooks(owner, *names)


@pytest.mark.needs("gitea")
def test_a_pull_request_from_a_fork_closes_only_the_issue_that_the_user_named(
    project, gitea_server, monkeypatch
):
    gitea = Guarded(gitea_server, monkeypatch)
    gitea.connect(project)
    meant = gitea.open_issue("Meant")
    other = gitea.open_issue("Other")
    fork = gitea.fork()
    project.git("remote", "add", "mine", f"{fork.url}.git")
    project.git("push", "-q", "origin", "main:next")
    gitea.api("DELETE", "collaborators/bot")
    project.settings(commit={"subject": "worker"})
    world = World.at(project.root)
    contracts = Contracts(Session(world))
    terms = f"# Add a\n\n## Objective\nCloses #{meant}\n"
    bound = contracts.bind(terms, target="origin/next", pull_request=True, gates=[])
    forms = [f"#{other}", f"{gitea.address.path}#{other}", gitea.issue_url(other)]
    words = "\n".join(f"Closes: {form}" for form in forms)
    commit(bound.worktree, {"a": "1"}, f"fix: #{other} for @stranger\n\n{words}")
    account = f"{words}\n@stranger closes [this]({forms[-1]})"
    repository(world).journal.append(bound.id, Account(1, account))

    refused = contracts.deliver(bound.id).setback
    follow(project, refused.hint, "contract/landing/head_branch: git -C {} config {} {}")
    assert contracts.deliver(bound.id).proposed
    (pull,) = gitea.pulls()
    assert (pull["head"]["repo"]["full_name"], pull["base"]["ref"]) == (fork.path, "next")

    project.git("config", "branch.main.pushRemote", "origin")  # The head stays where it is.
    assert contracts.amend(bound.id, target="main").proposed
    (pull,) = gitea.pulls()
    assert pull["base"]["ref"] == "main"

    # The fork as a `pushurl` is the same head, and new words alone update the pull request.
    project.git("remote", "remove", "mine")
    project.git("config", "remote.origin.pushurl", f"{fork.url}.git")
    contracts.deliver(bound.id, message="feat: add a")
    assert [pull["title"] for pull in gitea.pulls()] == ["feat: add a"]
    contracts.deliver(bound.id, message="")
    (pull,) = gitea.pulls()
    assert pull["title"].startswith("fix: #")

    project.settings(commit={"subject": "worker", "signOff": True})
    contracts.deliver(bound.id)
    head = repository(world).journal.get(bound.id).pushed[-1]
    assert "Signed-off-by: Test" in project.git("log", "-1", "--format=%B", head)

    gitea.merge(pull["number"], "rebase")
    wait_until(lambda: gitea.issue(meant)["state"] == "closed")
    assert contracts.deliver(bound.id).state == "landed"
    # Gitea reads pushed commits in order, so once this one has acted, ours has been read.
    last = gitea.open_issue("Last")
    gitea.commit({"b": "1"}, f"Closes #{last}")
    wait_until(lambda: gitea.issue(last)["state"] == "closed")
    assert gitea.issue(other)["state"] == "open"
    assert not gitea.api("GET", f"issues/{other}/timeline")
    assert gitea.api("GET", "notifications", by="stranger") == []


def test_the_head_follows_gits_settings_as_far_as_they_name_a_fork(project):
    project.git("remote", "add", "origin", "https://forge.test/team/project.git")
    project.git("remote", "add", "mine", "https://forge.test/me/project.git")
    project.git("remote", "add", "backup", "https://other.test/me/project.git")
    project.git("config", f"url.{project.root}.insteadOf", "https://forge.test/team/project.git")
    world = World.at(project.root)
    bound = Contracts(Session(world)).bind(document(), pull_request=True, gates=[])
    repo = repository(world)
    contract = repo.journal.get(bound.id)

    def after(key, value):
        project.git("config", key, value)
        return head_branch.of(repo, contract).remote, head_branch.on_forge(
            repo, contract
        ).repository

    upstream = ("origin", Address("forge.test", "team/project"))
    assert after("remote.pushDefault", "backup") == upstream
    assert after("remote.pushDefault", "mine") == ("mine", Address("forge.test", "me/project"))
    assert after("branch.main.pushRemote", "origin") == upstream
    assert after("remote.origin.pushurl", "http://forge.test/Team/project") == upstream
