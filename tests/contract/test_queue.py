import os
import signal

import psutil

from support.contracts import Bound, document, landings, result_of, verified
from support.crashes import settle
from support.project import wait_until


def deliver_together(project, contracts):
    racers = [project.start("--json", "deliver", contract.id) for contract in contracts]
    return [result_of(racer) for racer in racers]


def behind_a_gate(project, works, check):
    """Deliveries that have each passed alone, and all become ready when `first` lands."""
    first = verified(project, title="First").commit({"first": ""})
    options = ("--gates", "verified", "--after", first.id)
    contracts = [
        Bound(project, *options, check=check, title=f"Work {n}") for n in range(len(works))
    ]
    for contract, files in zip(contracts, works, strict=True):
        contract.commit(files).deliver()
    return first, contracts


def test_twenty_deliveries_at_once_all_land(project):
    contracts = [verified(project).commit({f"file-{n}": ""}) for n in range(20)]
    assert {receipt["state"] for receipt in deliver_together(project, contracts)} == {"landed"}
    assert sorted(landings(project)) == sorted(contract.id for contract in contracts)
    assert project.git("status", "--short") == ""


def test_those_ready_together_are_checked_once_and_land_in_one_swap(project, signals):
    first, contracts = behind_a_gate(
        project, [{f"f{n}": ""} for n in range(4)], signals.command("ran")
    )
    first.deliver()
    settle(project)
    assert landings(project) == [first.id, *(contract.id for contract in contracts)]
    assert len(signals.seen) == 1 + 4 + 1  # The target, each delivery, and the stack.
    assert len(project.git("reflog", "main").splitlines()) == 3


def test_a_setting_has_every_commit_checked_by_itself(project, signals):
    project.settings(stackSize=1)
    first, _ = behind_a_gate(project, [{f"f{n}": ""} for n in range(3)], signals.command("ran"))
    first.deliver()
    settle(project)
    assert (len(landings(project)), len(signals.seen)) == (4, 1 + 3 + 3)


def test_of_two_that_fail_together_one_goes_back_with_the_reason(project):
    works = [{"a": ""}, {"left": ""}, {"b": ""}, {"right": ""}, {"c": ""}]
    first, contracts = behind_a_gate(project, works, "test ! -e left || test ! -e right")
    first.deliver()
    culprit = contracts.pop(3)
    assert contracts[1].id in settle(project)[culprit.id]["setback"]["reason"]
    assert landings(project) == [first.id, *(contract.id for contract in contracts)]


def test_one_member_s_test_changes_do_not_cover_another_s(project):
    project.commit({"tests/a.sh": "test ! -e left || test ! -e right", "tests/b.sh": "true"})
    check = "for t in tests/*.sh; do sh $t; done"
    first, (_, weakener) = behind_a_gate(
        project, [{"left": ""}, {"right": "", "tests/a.sh": ""}], check
    )
    allowed = Bound(
        project, "--gates", "verified", "--after", first.id, check=check, test_changes="tests/"
    )
    allowed.commit({"tests/b.sh": ":"}).deliver()
    first.deliver()
    assert settle(project)[weakener.id]["setback"]["cause"] == "tests-changed"
    assert allowed.id in landings(project)


def test_a_commit_by_hand_meanwhile_stands_and_checks_run_again(project, signals):
    contract = verified(project, signals.command("ran", hold=True)).commit({"a": ""})
    contract.deliver("--wait", "0", exit=124)
    signals.wait_for("ran")
    assert (contract.status()["place"], contract.status()["queued_for"]) == (1, "its own checks")
    by_hand = project.commit({"b": ""}, "Made by hand")
    signals.release("ran")
    settle(project)
    assert (project.git("rev-parse", "main^"), signals.seen) == (by_hand, ["ran"] * 3)
    assert f"{by_hand[:7]} Made by hand" in project.run("status").stdout


def test_what_a_reset_took_off_the_target_does_not_come_back(project):
    project.commit({"mistake": ""})
    contract = verified(project).commit({"a": ""})
    project.git("reset", "--hard", "HEAD^")
    assert contract.deliver()["state"] == "landed"
    assert project.git("ls-files").split() == ["README.md", "a"]


def test_a_watcher_starts_another_driver(project, signals):
    contract = verified(project, signals.command("ran", hold=True)).commit({"a": ""})
    watcher = project.start("--json", "deliver", contract.id)
    signals.wait_for("ran")
    (driver,) = psutil.Process(watcher.pid).children()
    os.kill(driver.pid, signal.SIGKILL)
    signals.wait_for("ran", times=2)
    signals.release("ran")
    assert result_of(watcher)["state"] == "landed"


def test_a_dependent_that_needs_its_prerequisite_is_tried_again_after_it(project):
    project.git("branch", "other")
    first = Bound(project, "--gates", "", title="First").commit({"first": ""})
    options = ("--gates", "verified", "--after", first.id)
    Bound(project, *options, text=document("Second", "test -e first")).commit({"b": ""}).deliver(
        exit=1
    )
    Bound(project, *options, "--target", "other", title="Third", check="true").commit(
        {"c": ""}
    ).deliver()
    first.deliver()
    wait_until(lambda: len(landings(project)) == 2 and landings(project, "other"))
