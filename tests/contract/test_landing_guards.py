"""The last guards before the target moves. The test holds the driver's lock and plays its part."""

from unittest import mock

import pytest
from msgspec.structs import replace

from keiyaku.contract.commands.judge import judge
from keiyaku.contract.landing import alone, stack
from keiyaku.contract.landing.land import land
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views.status import views
from keiyaku.world import World
from support.contracts import Bound, landings, verified


@pytest.fixture
def repo(project):
    repo = Repository(World.at(project.root))
    with repo.locks.driver("main"):
        yield repo


def approved(project, repo, files, **parts):
    """A contract that has passed every gate, and waits in the queue."""
    bound = Bound(project, check="true", **parts).commit(files)
    bound.deliver("--wait", "0", exit=124)
    alone.verify_alone(repo, repo.journal.get(bound.id), lambda: False)
    return judge(repo, repo.journal.get(bound.id), "reviewed", True, "", e.Actor("bob"))


def object_to_it(project, repo, contract):
    judge(repo, contract, "reviewed", False, "No", e.Actor("cy"))


def add_a_project_check(project, repo, contract):
    project.settings(checks={"lint": {"run": "false"}})


def deliver_again_and_pass(project, repo, contract):
    repo.journal.append(contract.id, contract.delivery)
    repo.journal.append(contract.id, contract.verified)


def verify_another_tree(project, repo, contract):
    repo.journal.append(contract.id, replace(contract.verified, tree="another"))


def abandon_it(project, repo, contract):
    repo.journal.append(contract.id, e.Abandoned("", None))


def test_a_stack_to_which_nothing_happens_lands(project, repo):
    contract = approved(project, repo, {"a": ""})
    assert land(repo, stack.build_stack(repo, repo.settings(), [contract]))
    assert landings(project) == [contract.id]


@pytest.mark.parametrize(
    "meanwhile",
    [object_to_it, add_a_project_check, deliver_again_and_pass, verify_another_tree, abandon_it],
)
def test_the_gates_are_looked_at_again_just_before_the_target_moves(project, repo, meanwhile):
    contract = approved(project, repo, {"a": ""})
    built = stack.build_stack(repo, repo.settings(), [contract])
    meanwhile(project, repo, contract)
    assert not land(repo, built)
    assert landings(project) == []


def test_a_change_to_test_machinery_never_shares_a_stack(project, repo):
    code = approved(project, repo, {"a.py": ""})
    tests = approved(project, repo, {"tests/test_b.py": ""})
    machinery = approved(project, repo, {"conftest.py": ""})

    def stacked(*members):
        return [member.contract for member in stack.build_stack(repo, repo.settings(), members)]

    assert stacked(code, machinery, tests) == [code, tests]
    assert stacked(machinery, code, tests) == [machinery]


def test_each_decision_reads_the_settings_once(project, repo):
    contract = approved(project, repo, {"a": ""}, region="a")
    with mock.patch.object(repo, "settings", wraps=repo.settings) as read:
        alone.verify_alone(repo, contract, lambda: False)
        assert read.call_count == 1
        assert views(repo, [contract])[0].place == 1
        assert read.call_count == 2
        # The second look at the gates is a decision of its own, and so is the commit's message.
        stack.land_stack(repo, [repo.journal.get(contract.id)], lambda: False)
        assert read.call_count == 5
    assert landings(project) == [contract.id]


def test_a_pass_with_other_tools_is_not_reused(project, signals, tmp_path):
    contract = verified(project, signals.command("ran")).commit({"a": ""})
    project.run("audit", contract.id)
    project.run("audit", contract.id)
    assert signals.seen == ["ran"] * 2  # On the work, and on the target in search of proof.
    project.run("deliver", contract.id, env={"PYTHONPATH": str(tmp_path / "other-tools")})
    assert signals.seen == ["ran"] * 4
