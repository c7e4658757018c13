"""Permission requests, usage limits and budgets."""

import time

import pytest

from keiyaku import KeiyakuError
from keiyaku.akuma.store import pauses
from support.hints import follow
from support.project import wait_until

pytestmark = pytest.mark.usefixtures("scripted")


def answer_to(worker, key):
    """The keyed prompt's result, once it is no longer paused."""
    return wait_until(lambda: (got := worker.ask("-", key=key)).reason != "paused" and got)


def test_a_request_pauses_at_once_and_one_approval_serves_once(project, akumas):
    asked = project.json("call", "full", "ask rm\nask rm\nrecall", "--wait", "1m", exit=1)
    name, first = asked["id"], asked["pause"]["request"]
    assert (asked["life"], asked["error"]["code"]) == ("paused", "paused")
    assert f"keiyaku approve {name} --request {first}" in project.run("status", name).stdout
    assert project.json("approve", name)["action"] == "rm"
    assert project.json("wait", name)["rows"][0]["pause"]["request"] > first
    stale = project.json("approve", name, "--request", first, exit=1)
    assert stale["error"]["code"] == "stale-request"
    project.run("deny", name)
    assert akumas.idle(name).answer == "rm=yes rm=no"
    assert project.json("approve", name, exit=1)["error"]["code"] == "no-request"


@pytest.mark.parametrize(("verb", "heard"), [("approve", "yes"), ("deny", "no")])
def test_a_request_outlasts_its_supervisor(project, akumas, supervisor, verb, heard):
    worker = akumas.call("full")
    first = worker.ask("ask rm\nask rm\nrecall", key="k").pause
    process = supervisor(worker)
    process.kill()
    wait_until(lambda: not process.is_running())
    assert worker.status().pause == first
    project.run(verb, worker.id)
    assert worker.idle().pause.request > first.request  # The same action, asked a second time.
    worker.deny()
    assert (answer_to(worker, "k").answer, worker.status().turns) == (f"rm={heard} rm=no", 1)


@pytest.mark.parametrize("end", ["kill", "interrupt"])
def test_a_request_dies_with_its_turn(akumas, end):
    worker = akumas.call("full")
    assert worker.ask("ask rm").reason == "paused"
    if end == "kill":
        assert worker.kill().life == "killed"
    else:
        assert worker.ask("say other", interrupt=True).answer == "other"
    with pytest.raises(KeiyakuError, match="no permission"):
        worker.approve()


def test_a_usage_limit_pauses_until_the_reset_and_keeps_the_schema(akumas):
    worker, start = akumas.call("full"), time.time()
    worker.ask("limit 1\nsay [7]", schema=list[int], key="k")
    assert answer_to(worker, "k").answer == [7]
    assert worker.history().rows[0].ended_at >= start + 1


def test_a_limit_outlasts_its_supervisor_but_not_a_kill(akumas, supervisor):
    worker = akumas.call("full")
    pause = worker.ask("limit 3600").pause
    assert (pause.kind, round((pause.until - time.time()) / 600)) == ("usage-limit", 6)
    first = supervisor(worker)
    first.kill()
    wait_until(lambda: not first.is_running())
    assert worker.status().pause == pause
    assert supervisor(worker).pid != first.pid
    assert worker.kill().life == "killed"


def test_waiting_for_resets_is_bounded(akumas):
    worker = akumas.call("full")
    worker.tell("limit 0.3\n" * (pauses.RETRIES + 1) + "say through", key="k")
    result = answer_to(worker, "k")
    assert (result.failure, result.life) == ("usage-limit", "stranded")


@pytest.mark.parametrize("failure", ["login", "billing"])
def test_login_and_billing_errors_are_not_retried(akumas, failure):
    result = akumas.call("full").ask(f"fail {failure}\nsay retried")
    assert (result.failure, result.life) == (failure, "stranded")


def test_a_budget_stops_a_runaway_turn_and_raising_it_goes_on(project, akumas):
    worker = akumas.call("full", budget=1)
    assert worker.ask("sh echo > work\nrunaway 0.25\nsay end", key="k").pause.kind == "budget"
    assert (project.root / "work").exists()
    shown = project.run("status", worker.id).stdout
    assert (
        project.json("approve", worker.id, "--budget", 1, exit=1)["error"]["code"] == "budget-spent"
    )
    follow(project, shown, "akuma/views: keiyaku approve {} --budget USD", USD=1000)
    assert worker.ask("-", key="k").answer == "end"


def test_one_budget_serves_a_whole_tree(akumas):
    child = "keiyaku call full 'runaway 0.25' --alias @child"
    parent = akumas.call("full", f"sh {child}\nhang", budget=1)
    assert parent.idle().pause.kind == "budget"
    assert akumas.idle("@child").budget.holder == parent.id
    assert (parent.status().cost_usd, akumas.status("@child").life) == (None, "paused")
    parent.fund(1000)
    assert [row.life for row in akumas.wait(["aku/"], until="all").rows] == ["asleep"] * 2


def test_a_spent_budget_keeps_the_last_answer_and_holds_the_next_prompt(akumas):
    worker = akumas.call("full", budget=1)
    assert worker.ask("say paid\nspend 2").answer == "paid"
    assert worker.ask("say more", key="k").reason == "paused"
    assert (worker.status().turns, worker.status().pending) == (1, 1)
    worker.fund(3)
    assert worker.ask("-", key="k").answer == "more"


def test_with_no_price_a_budget_counts_tokens_or_is_refused(project, akumas):
    worker = akumas.call("plain", budget=1)
    assert "counted in tokens" in worker.ask("write 50000\nhang").error
    refused = project.json("call", "echo", "--budget", 1, exit=1)
    assert refused["error"]["code"] == "cannot-budget"
    for bad in "0", "-1", "nan", "inf":
        project.run("call", "full", "--budget", bad, exit=2)
