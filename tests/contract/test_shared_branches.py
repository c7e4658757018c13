import tempfile

import pytest

from support.contracts import Bound, landings, result_of, ungated
from support.forge import URL, Forge
from support.project import Project, git, write

SHARED = ("--target", "origin/main", "--gates", "verified")


@pytest.fixture
def remote(project, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", project.root, "remote.git")
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    return Project(tmp_path / "remote.git")


@pytest.fixture
def forge(project, remote, monkeypatch):
    project.git("remote", "set-url", "origin", f"{URL}.git")
    project.git("config", f"url.{remote.root}.insteadOf", f"{URL}.git")
    monkeypatch.setenv("GH_TOKEN", "made-up")
    monkeypatch.setenv("GH_HOST", "github.localhost")
    with tempfile.TemporaryDirectory() as short, Forge(f"{short}/s") as server:
        write(project.home.parent, {".config/gh/config.yml": f"http_unix_socket: {short}/s\n"})
        yield server
        server.shutdown()


def hook(remote, name, script):
    write(remote.root, {f"hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (remote.root / "hooks" / name).chmod(0o755)


def test_nothing_is_pushed_unless_chosen(project, remote):
    project.settings(landing="pull-request")
    assert ungated(project).commit({"a": ""}).deliver()["state"] == "landed"
    assert remote.git("rev-list", "--all", "--count") == "1"


def test_two_machines_land_on_one_branch_each_on_its_true_tip(project, remote, tmp_path, signals):
    git(tmp_path, "clone", "-q", remote.root, "other")
    check = signals.command("ran", hold=True)
    machines = project, Project(tmp_path / "other")
    contracts = [
        Bound(m, *SHARED, check=check, title=m.root.name).commit({m.root.name: ""})
        for m in machines
    ]
    racers = [c.project.start("--json", "deliver", c.id) for c in contracts]
    signals.wait_for("ran", times=2)
    signals.release("ran")
    assert [result_of(racer)["state"] for racer in racers] == ["landed", "landed"]
    assert (sorted(landings(remote)), len(signals.seen)) == (["kei/other", "kei/project"], 3)
    assert landings(project) == []
    assert "without a contract" not in project.run("status").stdout


def test_a_push_whose_reply_was_lost_lands_once(project, remote):
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    hook(remote, "post-receive", f"mv {remote.root} {remote.root}.away; kill -9 $PPID")
    receipt = contract.deliver(exit=None)
    remote.root.with_suffix(".git.away").rename(remote.root)
    assert receipt["state"] == "landed" or "reconcile" in receipt["error"]["hint"]
    project.run("reconcile")
    assert (contract.status()["state"], landings(remote)) == ("landed", [contract.id])


@pytest.mark.needs("gh")
def test_l7_a_refused_push_points_to_pull_requests(project, remote, forge):
    hook(remote, "update", 'test "$1" != refs/heads/main || { echo protected; exit 1; }')
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    error = contract.deliver(exit=1)["error"]
    assert "protected" in error["message"]
    assert f"keiyaku amend {contract.id} --pull-request" in error["hint"]
    assert project.json("amend", contract.id, "--pull-request")["pull_request"] == f"{URL}/pull/1"
    project.run("abandon", contract.id)
    assert forge.pulls[0]["state"] == "CLOSED"


@pytest.mark.needs("gh")
@pytest.mark.parametrize("noticing", ["deliver", "reconcile"])
def test_l8_it_has_landed_only_once_merged(project, remote, forge, noticing):
    first = Bound(project, "--pull-request", "--gates", "verified", check="test -e a")
    second = Bound(project, *SHARED, "--after", first.id, check="true", title="Second")
    assert "/pull/1 to be merged" in project.run("deliver", first.commit({"a": "1"}).id).stdout
    assert first.commit({"a": "2"}).deliver()["state"] == "delivered"
    assert second.commit({"b": ""}).deliver()["waits_for"] == [first.id]
    (pull,) = forge.pulls
    assert "check 1 passed" in pull["body"]
    assert remote.git("show", f"{pull['headRefName']}:a") == "2"
    assert landings(remote) == []

    squashed = remote.git(
        "commit-tree", f"{pull['headRefName']}^{{tree}}", "-p", "main", "-m", "Squashed"
    )
    remote.git("update-ref", "refs/heads/main", squashed)
    pull.update(state="MERGED", mergeCommit={"oid": squashed})
    project.run(noticing, first.id)
    assert (first.status()["commit"], first.status()["worktree"]) == (squashed, None)
    assert second.deliver()["state"] == "landed"


@pytest.mark.needs("gh")
def test_a_pull_request_that_was_closed_is_a_setback(project, forge):
    contract = Bound(project, "--pull-request", "--gates", "").commit({"a": ""})
    contract.deliver()
    forge.pulls[0]["state"] = "CLOSED"
    project.run("reconcile", exit=None)
    assert contract.status()["setback"]["cause"] == "declined"
