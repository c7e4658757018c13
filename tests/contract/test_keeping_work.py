import os
import subprocess
from pathlib import Path

import pytest

from support.contracts import Bound, landings, result_of, ungated
from support.project import Project, git, wait_until, write


def test_abandoning_saves_everything_on_a_ref(project):
    contract = Bound(project).commit({"committed": "1"}).write({"staged": "2"})
    git(contract.path, "add", "staged")
    contract.write({"README.md": "edited", "untracked": "3", "staged": "2, edited"})
    receipt = project.run("abandon", contract.id).stdout
    ref = contract.status()["rescued"]
    assert ref in receipt
    assert not contract.path.exists()
    saved = {
        name: project.git("show", f"{ref}:{name}")
        for name in ("committed", "README.md", "untracked", "staged")
    }
    assert saved == {
        "committed": "1",
        "README.md": "edited",
        "untracked": "3",
        "staged": "2, edited",
    }
    assert project.git("show", f"{ref}^2:staged") == "2"


def test_the_worktree_stays_when_the_rescue_fails(project):
    contract = Bound(project).write({"work": "precious"})
    write(project.root, {".git/refs/keiyaku/rescued/add-a-feature.lock": ""})
    assert project.json("abandon", contract.id, exit=3)["error"]["code"] == "rescue-failed"
    assert (contract.path / "work").read_text() == "precious"
    assert contract.status()["state"] == "open"


def test_an_ignored_file_that_was_staged_lands(project):
    project.commit({".gitignore": "*.log\n"})
    contract = ungated(project).write({"wanted.log": "a", "noise.log": "b"})
    git(contract.path, "add", "-f", "wanted.log")
    contract.deliver("--include-dirty")
    assert project.git("ls-files", "*.log") == "wanted.log"


def test_unrelated_edits_in_the_checkout_stay_as_they_were(project):
    project.commit({"staged": "0", "unstaged": "0"})
    contract = ungated(project).commit({"new": "1", "README.md": None})
    write(project.root, {"staged": "1"})
    project.git("add", "staged")
    write(project.root, {"staged": "2", "unstaged": "1", "untracked": "1"})
    before = [project.git(*command.split()) for command in ("status -s", "diff", "diff --cached")]
    assert contract.deliver()["state"] == "landed"
    assert before == [
        project.git(*command.split()) for command in ("status -s", "diff", "diff --cached")
    ]
    assert (project.root / "new").exists()


@pytest.mark.parametrize(
    ("mine", "delivered"),
    [
        ("README.md", "README.md"),
        ("untracked", "untracked"),
        ("a.ignored", "a.ignored"),
        ("a.ignored", "a.ignored/file"),
        ("a.ignored/file", "a.ignored"),
    ],
)
def test_a_local_file_in_the_way_holds_the_landing(project, mine, delivered):
    project.commit({".gitignore": "*.ignored\n"})
    contract = ungated(project).write({delivered: "theirs"})
    git(contract.path, "add", "-f", delivered)
    write(project.root, {mine: "mine"})
    refusal = contract.deliver("--include-dirty", exit=1)
    assert mine in refusal["error"]["message"]
    assert (project.root / mine).read_text() == "mine"
    assert landings(project) == []

    project.git("checkout", "--", ".")
    project.git("clean", "-qfdx")
    assert contract.deliver("--include-dirty")["state"] == "landed"
    assert (project.root / delivered).read_text() == "theirs"


def test_a_file_that_was_only_touched_does_not_hold_the_landing(project):
    contract = ungated(project).commit({"README.md": "new"})
    os.utime(project.root / "README.md", (1, 1))
    assert contract.deliver()["state"] == "landed"
    assert (project.root / "README.md").read_text() == "new"


def test_sixteen_binds_of_one_title_at_once_get_distinct_ids(project):
    write(project.home, {"terms.md": "# Same\n## Objective\nSo."})
    racers = [project.start("--json", "bind", project.home / "terms.md") for _ in range(16)]
    bound = [result_of(racer) for racer in racers]
    assert {c["id"] for c in bound} == {"kei/same", *(f"kei/same-{n}" for n in range(2, 17))}
    assert len({c["worktree"] for c in bound if Path(c["worktree"], "README.md").exists()}) == 16


def test_removal_leaves_the_target_of_a_link_alone(project):
    project.commit({"data/precious": "1"})
    contract = Bound(project)
    (contract.path / "link").symlink_to(project.root / "data")
    project.run("abandon", contract.id)
    assert (project.root / "data/precious").read_text() == "1"


def test_work_lands_in_a_linked_path_with_spaces_and_accents(tmp_path):
    real = Project.create(tmp_path / "my café" / "dépôt un")
    (tmp_path / "link").symlink_to(real.root)
    project = Project(tmp_path / "link")
    contract = Bound(project, title="Écrire 解析", check="test -f 'é é'").commit({"é é": "1"})
    project.run("deliver", cwd=contract.path)
    assert contract.approve()["state"] == "landed"
    assert landings(real) == ["kei/écrire-解析"]


def test_work_done_after_the_delivery_is_saved_when_it_lands(project):
    contract = Bound(project).commit({"a": "1"})
    contract.approve()
    first = ungated(project, title="First").commit({"b": "1"})
    project.run("amend", contract.id, "--after", first.id)
    contract.deliver()
    contract.write({"a": "2"})
    first.deliver()
    landed = wait_until(lambda: (now := contract.status())["worktree"] is None and now)
    assert project.git("show", "main:a") == "1"
    assert project.git("show", f"{landed['rescued']}:a") == "2"


def test_a_conflict_is_named_and_can_be_brought_into_the_worktree(project):
    contract = ungated(project).commit({"README.md": "ours\n"}).write({"draft": "kept"})
    project.commit({"README.md": "theirs\n", "other": "1"})
    contract.deliver("--include-dirty", exit=1)
    for status in (project.run("status"), project.run("status", contract.id)):
        assert "conflicts with main in README.md" in status.stdout
        assert f"keiyaku deliver {contract.id} --materialize-conflict" in status.stdout

    contract.deliver("--materialize-conflict", exit=1)
    assert "<<<<<<<" in (contract.path / "README.md").read_text()
    assert "UU README.md" in git(contract.path, "status", "--short")
    assert contract.deliver("--include-dirty", exit=1)["error"]["code"] == "unresolved"
    contract.write({"README.md": "both\n"})
    git(contract.path, "commit", "-qam", "Resolve")
    assert contract.deliver()["state"] == "landed"
    assert project.git("ls-files").split() == ["README.md", "draft", "other"]
    assert (project.root / "README.md").read_text() == "both\n"


def test_a_refused_document_from_stdin_is_saved(project):
    text = "# Half a contract\n\nA long thought."
    refusal = project.json("bind", "-", stdin=text, exit=1)
    assert refusal["draft"] in refusal["error"]["hint"]
    assert Path(refusal["draft"]).read_text() == text
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_a_failed_setup_command_leaves_no_contract(project):
    project.settings(worktree={"create": [{"argv": ["sh", "-c", "echo no network; exit 4"]}]})
    refusal = project.run("bind", "-", stdin="# A\n## Objective\nB", exit=1)
    assert "no network" in refusal.stderr
    assert project.json("ls", "kei/")["total"] == 0
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.git("branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("committed", [False, True])
def test_a_repository_inside_is_neither_delivered_nor_removed(project, committed):
    contract = ungated(project)
    Project.create(contract.path / "lib")
    if committed:
        git(contract.path, "add", "lib")
        git(contract.path, "commit", "-qm", "Add it")
    assert contract.deliver("--include-dirty", exit=1)["error"]["code"] == "nested-repository"
    project.run("abandon", contract.id, exit=3)
    assert (contract.path / "lib/README.md").exists()


@pytest.mark.parametrize("theirs", [None, "\0theirs", "theirs"])
@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_a_conflict_that_nobody_resolved_is_not_delivered(project, theirs, command):
    contract = ungated(project).commit({"README.md": "ours"})
    project.commit({"README.md": theirs})
    subprocess.run(["git", command, "main"], cwd=contract.path, capture_output=True)
    assert contract.deliver("--include-dirty", exit=1)["error"]["code"] == "unresolved"


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree", "--split-index"])
def test_no_state_of_the_index_hides_an_edit(project, flag):
    contract = ungated(project)
    git(contract.path, "update-index", flag, "README.md")
    contract.write({"README.md": "edited"}).deliver("--include-dirty")
    assert project.git("show", "main:README.md") == "edited"


def test_a_clean_up_that_is_cut_short_keeps_what_it_had_saved(project):
    contract = ungated(project).commit({"feature": "1"})
    # As the driver leaves things if it dies once it has saved the work and begun to remove it.
    contract.write({"notes": "precious"})
    git(contract.path, "add", "notes")
    saved = git(
        contract.path, "commit-tree", "-p", "HEAD", "-m", "Work", git(contract.path, "write-tree")
    )
    git(contract.path, "rm", "-qf", "notes")
    ref = "refs/keiyaku/rescued/add-a-feature"
    project.git("update-ref", ref, saved)
    contract.deliver()
    assert contract.status()["rescued"] == ref
    assert saved in project.git("rev-list", ref)
