"""The commands that refusals print are run by a shell, just as they are printed."""

import subprocess

import pytest

from support.contracts import Bound, landings, verified
from support.crashes import settle
from support.project import git


def follow(project, hint, after):
    (line,) = [line for line in hint.splitlines() if after in line]
    command = line.partition(after)[2]
    done = subprocess.run(command, shell=True, cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def hint_of(contract):
    return contract.deliver(exit=1)["setback"]["hint"]


@pytest.mark.parametrize("way", ["accept it with: ", "allow it in the terms with: "])
def test_either_way_of_allowing_a_test_change_lands_it(project, way):
    names = ["tests/it's one.sh", *(f"tests/{number}.sh" for number in range(9))]
    project.commit(dict.fromkeys(names, "test ! -e new"))
    contract = verified(project, 'for t in tests/*.sh; do sh "$t"; done')
    hint = hint_of(contract.commit({"new": ""} | dict.fromkeys(names, "true")))
    assert "check 1 passes, but" in follow(project, hint, "full output: ")
    follow(project, hint, way)
    settle(project)
    assert landings(project) == [contract.id]


@pytest.mark.parametrize(
    ("terms", "path"),
    [
        ({"region": "a"}, "b c"),
        ({"region": "a", "protected": "docs/\nkept"}, "docs/x"),
        ({"protected": "docs/"}, "docs/x"),
        ({}, ".keiyaku/notes"),
    ],
)
def test_widening_the_scope_lands_it(project, terms, path):
    contract = verified(project, **terms).commit({"a": "", path: ""})
    follow(project, hint_of(contract), "with: ")
    settle(project)
    assert landings(project) == [contract.id]


def test_a_conflict_is_brought_into_the_worktree(project):
    contract = verified(project).commit({"README.md": "ours\n"})
    project.commit({"README.md": "theirs\n"})
    command = hint_of(contract).partition("with: ")[2]
    subprocess.run(command, shell=True, cwd=project.root, capture_output=True)
    assert "<<<<<<<" in (contract.path / "README.md").read_text()
    contract.write({"README.md": "both\n"})
    git(contract.path, "commit", "-qam", "Resolve")
    follow(project, contract.status()["setback"]["hint"], "commit, then: ")
    assert landings(project) == [contract.id]


def test_work_that_the_target_holds_already_is_closed(project):
    contract = verified(project).commit({"a": ""})
    project.commit({"a": ""}, "The same, by hand")
    follow(project, hint_of(contract), "close it with: ")
    assert contract.status()["state"] == "abandoned"


def test_a_landing_that_a_file_stood_in_the_way_of_is_tried_again(project):
    contract = verified(project).commit({"a": "delivered"})
    (project.root / "a").write_text("mine")
    hint = hint_of(contract)
    (project.root / "a").unlink()
    follow(project, hint, "try again with: ")
    assert landings(project) == [contract.id]


def test_the_wait_for_an_abandoned_contract_is_ended(project):
    first = verified(project, title="First")
    contract = Bound(project, "--gates", "", "--after", first.id).commit({"a": ""})
    contract.deliver()
    project.run("abandon", first.id)
    follow(project, "\n".join(contract.status()["notes"]), "stop waiting with: ")
    settle(project)
    assert landings(project) == [contract.id]


@pytest.mark.parametrize("gate", ["reviewed", "signed-off"])
def test_an_awaited_gate_is_satisfied(project, gate):
    contract = Bound(project, "--gates", gate).commit({"a": ""})
    follow(project, project.run("deliver", contract.id).stdout, "next: ")
    assert landings(project) == [contract.id]
