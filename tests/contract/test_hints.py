"""The commands that refusals print are run by a shell, just as they are printed."""

import os
import shutil

import pytest

from keiyaku import Contracts, World
from keiyaku.tui import details
from support.contracts import Bound, document, landings, ungated, verified
from support.crashes import settle
from support.hints import follow, said
from support.project import Project, git, write


def hint_of(contract):
    return contract.deliver(exit=1)["setback"]["hint"]


@pytest.mark.parametrize(
    "way",
    [
        "contract/verify/hints: keiyaku review {} --satisfied --accept-test-changes",
        "contract/verify/hints: printf '%s\\n' {} | keiyaku amend {} -",
        "board/read_contracts: keiyaku review {} --satisfied --accept-test-changes",
    ],
)
def test_either_way_of_allowing_a_test_change_lands_it(project, way):
    names = ["tests/it's one.sh", *(f"tests/{number}.sh" for number in range(9))]
    project.commit(dict.fromkeys(names, "test ! -e new"))
    contract = verified(project, 'for t in tests/*.sh; do sh "$t"; done')
    hint = hint_of(contract.commit({"new": ""} | dict.fromkeys(names, "true")))
    assert "check 1 passes, but" in follow(
        project, hint, "contract/verify/candidate: keiyaku history {}"
    )
    if way.startswith("board"):
        hint = said(project, "status")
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
    hint_of(contract)
    shown = follow(project, said(project, "status"), "board/read_contracts: keiyaku status {}")
    follow(project, shown, "contract/verify/hints: printf '%s\\n' {} | keiyaku amend {} -")
    settle(project)
    assert landings(project) == [contract.id]


def test_a_conflict_is_brought_into_the_worktree(project):
    contract = verified(project).commit({"README.md": "ours\n"})
    project.commit({"README.md": "theirs\n"})
    materialize = "contract/verify/candidate: keiyaku deliver {} --materialize-conflict"
    follow(project, hint_of(contract), materialize, exit=1)
    assert "<<<<<<<" in (contract.path / "README.md").read_text()
    contract.write({"README.md": "both\n"})
    git(contract.path, "commit", "-qam", "Resolve")
    follow(
        project, contract.status()["setback"]["hint"], "contract/record/state: keiyaku deliver {}"
    )
    assert landings(project) == [contract.id]


def test_work_that_the_target_holds_already_is_closed(project):
    contract = verified(project).commit({"a": ""})
    project.commit({"a": ""}, "The same, by hand")
    follow(project, hint_of(contract), "contract/verify/candidate: keiyaku abandon {}")
    assert contract.status()["state"] == "abandoned"


def test_a_landing_that_a_file_stood_in_the_way_of_is_tried_again(project):
    contract = verified(project).commit({"a": "delivered"})
    (project.root / "a").write_text("mine")
    hint = hint_of(contract)
    (project.root / "a").unlink()
    follow(project, hint, "contract/landing/local_swap: keiyaku deliver {}")
    assert landings(project) == [contract.id]


@pytest.mark.parametrize(
    "hint",
    [
        "contract/views/status: keiyaku amend {} --clear-after",
        "board/read_contracts: keiyaku amend {} --clear-after",
    ],
)
def test_the_wait_for_an_abandoned_contract_is_ended(project, hint):
    first = verified(project, title="First")
    contract = Bound(project, "--gates", "", "--after", first.id).commit({"a": ""})
    contract.deliver()
    project.run("abandon", first.id)
    if hint.startswith("board"):
        follow(project, said(project, "status"), hint)
    else:
        follow(project, said(project, "status", contract.id), hint)
    settle(project)
    assert landings(project) == [contract.id]


@pytest.mark.parametrize(
    ("gate", "hint"),
    [
        ("reviewed", "contract/record/gates: keiyaku review {} --satisfied"),
        ("signed-off", "contract/record/gates: keiyaku attest {} {} --satisfied"),
    ],
)
def test_an_awaited_gate_is_satisfied(project, gate, hint):
    contract = Bound(project, "--gates", gate).commit({"a": ""})
    follow(project, project.run("deliver", contract.id).stdout, hint)
    assert landings(project) == [contract.id]


def test_contracts_are_listed_for_whoever_names_none_or_a_wrong_one(project):
    id = ungated(project).id
    assert id in follow(project, said(project, "show"), "contract/record/store: keiyaku ls kei/")
    assert id in follow(
        project, said(project, "show", "zzz"), "contract/record/journal: keiyaku ls kei/"
    )


def test_an_objection_is_shown_and_a_closed_contract_is_begun_anew(project):
    contract = Bound(project).commit({"a": ""})
    contract.deliver()
    said(project, "review", contract.id, "--unsatisfied", "--summary", "Too short")
    assert "Too short" in follow(
        project, said(project, "status"), "board/read_contracts: keiyaku show {}"
    )
    project.run("abandon", contract.id)
    follow(
        project,
        said(project, "deliver", contract.id),
        "contract/commands/change: keiyaku bind --fork-of {}",
    )
    (anew,) = project.json("status")["contracts"]
    assert (anew["title"], anew["state"]) == ("Add a feature", "open")


def test_what_keeps_a_contract_from_being_bound_is_put_right(tmp_path):
    project = Project(tmp_path / "plain")
    write(project.root, {"terms.md": document()})
    follow(project, said(project, "bind", "terms.md"), "world: git init")
    project.commit({"a": ""})
    project.git("branch", "kei")
    follow(
        project,
        said(project, "bind", "terms.md"),
        "contract/commands/bind: git branch -m kei NAME",
        NAME="mine",
    )
    assert project.json("bind", "terms.md")["state"] == "open"


@pytest.mark.parametrize(
    ("hint", "kept"),
    [
        ("contract/commands/deliver: git add PATH", True),
        ("contract/commands/deliver: git rm PATH", False),
    ],
)
def test_a_conflict_without_markers_is_decided(project, hint, kept):
    contract = ungated(project).commit({"README.md": "ours", "a": ""})
    project.commit({"README.md": None})
    contract.deliver("--materialize-conflict", exit=1)
    refusal = said(project, "deliver", contract.id, "--include-dirty")
    follow(project, refusal, hint, cwd=contract.path, PATH="README.md")
    contract.deliver("--include-dirty")
    assert (project.root / "README.md").exists() == kept


def test_an_ignored_file_is_added_to_the_delivery(project):
    project.commit({".gitignore": "*.bin\n"})
    contract = Bound(project).commit({"a": ""}).write({"b.bin": "1"})
    contract.deliver()
    shown = said(project, "status", contract.id)
    follow(
        project, shown, "contract/views/status: git add -f PATH", cwd=contract.path, PATH="b.bin"
    )
    contract.deliver("--include-dirty")
    contract.approve()
    assert project.git("show", "main:b.bin") == "1"


def test_a_delivery_whose_setup_failed_is_tried_again(project):
    contract = verified(project).commit({"a": ""})
    project.settings(worktree={"create": [{"argv": ["false"]}]})
    hint = hint_of(contract)
    project.settings()
    follow(project, hint, "contract/landing/driver: keiyaku deliver {}")
    assert landings(project) == [contract.id]


def test_a_delivery_that_was_not_waited_for_is_looked_up(project, signals):
    contract = verified(project, signals.command("checking", hold=True)).commit({"a": ""})
    receipt = contract.deliver("--wait", "1ms", exit=124)["error"]["hint"]
    signals.release("checking")
    settle(project)
    assert "landed" in follow(project, receipt, "api/contract_results: keiyaku status {}")


def test_a_checkout_that_did_not_follow_catches_up(project):
    contract = ungated(project).commit({"a": "1"})
    write(project.root, {".git/info/attributes": "a filter=broken\n"})
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        project.git("config", f"filter.broken.{key}", value)
    receipt = said(project, "deliver", contract.id)
    project.git("config", "filter.broken.smudge", "cat")
    follow(project, receipt, "contract/landing/local_swap: git read-tree -m -u {} {}")
    assert (project.root / "a").read_text() == "1"
    assert project.git("status", "--porcelain") == ""


def test_a_lost_worktree_and_a_lost_delivery_are_made_again(project):
    contract = Bound(project).commit({"a": ""})
    shutil.rmtree(contract.path)
    follow(
        project,
        said(project, "deliver", contract.id),
        "contract/worktree/snapshot: keiyaku reconcile",
    )
    contract.deliver()
    git(contract.path, "commit", "--amend", "-qm", "Other words")
    listed = project.git(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/keiyaku/delivered"
    )
    ref, head = listed.split()
    project.git("update-ref", "-d", ref)
    os.unlink(project.root / ".git/objects" / head[:2] / head[2:])
    follow(project, said(project, "reconcile"), "contract/worktree/repair: keiyaku deliver {}")
    assert contract.approve()["state"] == "landed"


def test_the_rest_of_a_diff_that_the_live_board_cuts_is_shown(project):
    contract = ungated(project).commit({"a": "line\n" * details.MOST_DIFF_LINES + "the end\n"})
    shown = details._contract(Contracts.of(World.at(project.root)), contract.id).text.plain
    assert "the end" not in shown
    assert "the end" in follow(project, shown, "tui/details: keiyaku diff {}")
