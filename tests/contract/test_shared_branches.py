import os
import re

import pytest

from keiyaku import Contracts, World
from support.contracts import Bound, document, landings, result_of, ungated
from support.exams import scripted, writes
from support.github import URL
from support.hints import follow, said
from support.project import PATH, Project, git, write

SHARED = ("--target", "origin/main", "--gates", "verified")


@pytest.fixture
def remote(project, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", project.root, "remote.git")
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    return Project(tmp_path / "remote.git")


@pytest.fixture
def forge(project, remote, github):
    github.connect(project, remote=remote)
    return github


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
    # Each machine runs its work and, for proof, the target. One runs again on the new tip.
    assert (sorted(landings(remote)), len(signals.seen)) == (["kei/other", "kei/project"], 5)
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
def test_a_refused_push_points_to_pull_requests(project, remote, forge):
    hook(remote, "update", 'test "$1" != refs/heads/main || { echo protected; exit 1; }')
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    error = contract.deliver(exit=1)["error"]
    assert "protected" in error["message"]
    follow(project, error["hint"], "contract/landing/push: keiyaku amend {} --pull-request")
    assert contract.status()["pull_request"] == f"{URL}/pull/1"
    project.run("abandon", contract.id)
    assert forge.pull(1)["state"] == "closed"


@pytest.mark.needs("gh")
@pytest.mark.parametrize("noticing", ["deliver", "reconcile"])
def test_a_pull_request_has_landed_only_once_merged(project, remote, forge, noticing):
    first = Bound(project, "--pull-request", "--gates", "verified", check="test -e a")
    second = Bound(project, *SHARED, "--after", first.id, check="true", title="Second")
    assert "/pull/1 to be merged" in project.run("deliver", first.commit({"a": "1"}).id).stdout
    assert first.commit({"a": "2"}).deliver()["state"] == "delivered"
    assert second.commit({"b": ""}).deliver()["waits_for"] == [first.id]
    (pull,) = forge.pulls()
    assert "check 1 passed" in pull["body"]
    assert remote.git("show", f"{pull['head']['ref']}:a") == "2"
    assert landings(remote) == []

    squashed = forge.merge(1)
    project.run(noticing, first.id)
    assert (first.status()["commit"], first.status()["worktree"]) == (squashed, None)
    assert second.deliver()["state"] == "landed"


@pytest.mark.needs("gh")
def test_a_pull_request_that_was_closed_is_a_setback(project, forge):
    contract = Bound(project, "--pull-request", "--gates", "").commit({"a": ""})
    contract.deliver()
    forge.close(1)
    project.run("reconcile", exit=None)
    assert contract.status()["setback"]["cause"] == "declined"


def proposed(project, check="true"):
    contract = Bound(project, "--pull-request", "--gates", "verified", check=check)
    contract.commit({"a": "1"}).deliver()
    return contract


def test_a_missing_branch_is_refused(project, remote):
    refusal = project.json("bind", "-", "--target", "origin/none", stdin=document(), exit=1)
    assert refusal["error"]["message"] == "origin has no branch none"


def test_a_remote_that_always_moves_first_is_given_up_on(project, remote):
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    move = "git update-ref refs/heads/main $(git commit-tree main^{tree} -p main -m Other)"
    hook(remote, "update", f"{move}; exit 1")
    error = contract.deliver(exit=1)["error"]
    assert "moved before each of 20 pushes" in error["message"]
    (remote.root / "hooks/update").unlink()
    follow(project, error["hint"], "contract/landing/push: keiyaku deliver {}")
    assert landings(remote) == [contract.id]


def test_a_transfer_has_nowhere_to_prompt(project, tmp_path):
    report = (
        "import os, sys; sys.exit(f'session {os.getsid(0)} ' + os.environ['SSH_ASKPASS_REQUIRE'])"
    )
    write(tmp_path, {"ssh.py": report})
    project.git("remote", "add", "origin", "ssh://127.0.0.1/project")
    project.git("config", "core.sshCommand", f"python {tmp_path}/ssh.py")
    error = project.json("bind", "-", *SHARED, stdin=document(check="true"), exit=3)["error"]
    session = re.search(r"session (\d+) never", error["message"])[1]
    assert int(session) != os.getsid(0)


@pytest.mark.needs("gh")
def test_an_update_keeps_what_somebody_else_pushed(project, remote, forge):
    contract = proposed(project)
    head = forge.pull(1)["head"]["ref"]
    theirs = remote.git("commit-tree", f"{head}^{{tree}}", "-p", head, "-m", "Theirs")
    remote.git("update-ref", f"refs/heads/{head}", theirs)
    hint = contract.commit({"b": "2"}).deliver(exit=1)["error"]["hint"]
    assert remote.git("rev-parse", head) == theirs
    follow(project, hint, "contract/landing/pull_requests: git -C {} merge --no-edit {}")
    contract.deliver()
    assert remote.git("show", f"{head}:b") == "2"


@pytest.mark.needs("gh")
def test_a_delivery_that_the_merge_lacks_is_saved(project, remote, forge):
    contract = proposed(project, check="test ! -e b")
    contract.commit({"b": "later"}).deliver(exit=1)
    forge.merge(1)
    assert project.git("show", f"{contract.deliver()['rescued']}:b") == "later"


@pytest.mark.needs("gh")
def test_a_merge_into_another_branch_is_no_landing(project, remote, forge):
    contract = proposed(project)
    remote.git("branch", "other", "main")
    forge.tickets[1].base = "other"
    forge.merge(1)
    project.run("reconcile", exit=None)
    assert contract.status()["setback"]["cause"] == "declined"
    follow(project, said(project, "status"), "contract/landing/pull_requests: keiyaku deliver {}")
    assert contract.status()["pull_request"] == f"{URL}/pull/2"


@pytest.mark.needs("gh")
def test_a_fork_with_the_same_branch_name_is_not_ours(project, forge):
    contract = proposed(project)
    forge.open_pull(forge.pull(1)["head"]["ref"], forge.fork("stranger").path)
    project.run("abandon", contract.id)
    assert [pull["state"] for pull in forge.pulls()] == ["closed", "open"]


@pytest.mark.needs("gh")
@pytest.mark.parametrize(("verb", "state"), [("deliver", "open"), ("abandon", "closed")])
def test_a_pull_request_whose_reply_was_lost_is_found(project, forge, verb, state):
    contract = Bound(project, "--pull-request", "--gates", "").commit({"a": ""})
    forge.losing = "POST .*/pulls$"
    contract.deliver(exit=3)
    project.run(verb, contract.id)
    assert [pull["state"] for pull in forge.pulls()] == [state]


@pytest.mark.needs("gh")
def test_abandon_says_when_a_pull_request_stays_open(project, forge):
    contract = proposed(project)
    forge.outage = "/pulls"
    assert f"{URL}/pull/1 stays open" in project.run("abandon", contract.id).stdout
    assert contract.status()["state"] == "abandoned"


def test_a_push_in_doubt_is_settled_before_abandoning(project, remote):
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    arrive = f'git update-ref "$1" "$3"; mv {remote.root} {remote.root}.away; exit 1'
    hook(remote, "update", arrive)
    contract.deliver(exit=3)
    project.run("abandon", contract.id, exit=3)
    remote.root.with_suffix(".git.away").rename(remote.root)
    assert project.json("abandon", contract.id, exit=1)["error"]["code"] == "landed"
    assert landings(remote) == [contract.id]


@pytest.mark.needs("git-lfs")
def test_lfs_objects_are_pushed_too(project, remote):
    project.git("lfs", "install", "--skip-repo")
    project.git("remote", "set-url", "origin", remote.root.as_uri())
    files = {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large"}
    Bound(project, *SHARED, check="true").commit(files).deliver()
    assert [path.read_text() for path in remote.root.glob("lfs/objects/*/*/*")] == ["large"]


def test_ssh_is_given_a_deadline_unless_the_user_chose_its_command(project, tmp_path):
    write(tmp_path, {"bin/ssh": '#!/bin/sh\necho "called with $*" >&2; exit 1\n'})
    (tmp_path / "bin/ssh").chmod(0o755)
    project.git("remote", "add", "origin", "host.invalid:project")
    options = {"stdin": document(), "exit": 3, "env": {"PATH": f"{tmp_path}/bin:{PATH}"}}
    bind = ("bind", "-", "--target", "origin/main")
    assert "ServerAliveInterval" in project.run(*bind, **options).stderr
    project.git("config", "core.sshCommand", "ssh -i mine")
    assert "called with -i mine" in project.run(*bind, **options).stderr


def test_a_push_whose_outcome_is_unknown_is_found_out(project, remote):
    contract = Bound(project, *SHARED, check="true").commit({"a": ""})
    hook(remote, "update", 'git update-ref "$1" "$3"; mv HEAD away; exit 1')
    receipt = said(project, "deliver", contract.id)
    (remote.root / "away").rename(remote.root / "HEAD")
    follow(project, receipt, "contract/landing/push: keiyaku reconcile")
    assert contract.status()["state"] == "landed"


@pytest.mark.needs("gh")
def test_the_board_s_commands_close_a_beaten_rival_and_a_merged_pull_request(
    project, remote, forge
):
    first = Bound(project, "--pull-request", "--gates", "").commit({"a": ""})
    rival = Contracts.of(World.at(project.root)).bind(fork_of=first.id, rival=True)
    write(rival.worktree, {"b": ""})
    first.deliver()
    receipt = said(project, "deliver", rival.id, "--include-dirty")
    follow(project, receipt, "contract/landing/steps: keiyaku abandon {}")
    assert project.json("status", rival.id)["state"] == "abandoned"
    board = said(project, "status")
    forge.merge(1)
    follow(project, board, "board/read_contracts: keiyaku reconcile")
    assert first.status()["state"] == "landed"


@pytest.mark.needs("gh")
def test_a_pull_request_holds_the_exam_that_its_work_passed(project, remote, forge):
    scripted(project, "examiner", writes({"tests/test_a.sh": "test -e a\n"}))
    scripted(project, "worker", "touch a")
    check = "for test in $(find . -name 'test_*.sh'); do sh $test; done"
    task = ("--objective", "Add a", "--check", check, "--gates", "verified", "--pull-request")
    assert project.json("run", *task, "--examiner", "examiner")["outcome"] == "waiting"
    (pull,) = forge.pulls()
    proposed = remote.git("show", "--name-only", "--format=", pull["head"]["ref"])
    assert proposed.split() == ["a", "tests/test_a.sh"]
    assert "proven by the exam" in pull["body"]
