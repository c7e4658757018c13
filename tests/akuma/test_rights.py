"""Workers that call workers, through their own `keiyaku` commands."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keiyaku.akuma.create.configure import GENERATIONS, narrowed
from keiyaku.akuma.create.preflight import ACTIONS
from keiyaku.api.operation import Caller

pytestmark = pytest.mark.usefixtures("scripted")


def runs(worker, *commands):
    """The JSON results of these commands, run by a `full` worker."""
    script = "; ".join(f"keiyaku --json {command} 2>/dev/null" for command in commands)
    return [json.loads(line) for line in worker.ask(f"sh {script}").answer.splitlines()]


def codes(results):
    return [result.get("error", {}).get("code", "ok") for result in results]


def test_a_chain_of_calls_ends_at_the_depth_limit(project, akumas):
    again = ["keiyaku", "call", "again", "on", "--wait", "2m"]
    project.archetype("again", provider="command", command=again)
    assert "depth limit" in akumas.call("again").ask("on").error
    assert akumas.ls().total == GENERATIONS


def test_a_worker_has_a_say_only_over_its_descendants(akumas):
    other = akumas.call("full", alias="@other", key="k")
    other.ask("say private", key="q")
    other.ask("ask rm")
    verbs = ["tell @other hi", "kill @other", "fork @other --at 1", "approve @other", "deny @other"]
    verbs += ["approve @other --budget 9", "history @other", "call full --alias @other"]
    worker = akumas.call("full")
    assert codes(runs(worker, *verbs, "kill $KEIYAKU_AKUMA")) == ["not-allowed"] * 9
    child, seen, killed = runs(worker, "call full --key k", "status @other", "kill 'aku/*/*'")
    assert child["id"] != other.id
    assert (seen["life"], seen["recent"], seen["pause"]["words"]) == ("paused", [], "")
    assert [row["id"] for row in killed["rows"]] == [child["id"]]
    assert other.status().life == "paused"


def test_a_parent_approves_and_forks_its_child(akumas):
    parent = akumas.call("full")
    results = runs(
        parent,
        "call full 'ask rm' --alias @child --wait 1m",
        "approve @child",
        "wait @child",
        "fork @child --at turn/1",
    )
    assert codes(results) == ["paused", "ok", "ok", "ok"]
    assert akumas.status(results[-1]["id"]).parent == parent.id


def test_a_child_gets_no_more_than_its_parent(project, akumas, tmp_path):
    granted, closed = tmp_path / "granted", tmp_path / "closed"
    granted.mkdir()
    closed.mkdir()
    project.archetype("narrow", provider="full", allowed=["akuma.call", "task.*"])
    project.archetype("wide", provider="full", writable=[str(granted), str(closed)])
    parent = akumas.call("narrow", writable=[granted], budget=5)
    excess = ["--allowed contract.review", "--allowed 'akuma.*'", "--budget 6", "--writable .git"]
    excess += [f"--writable {closed}", f"--workdir {closed}"]
    assert codes(runs(parent, *(f"call full {more}" for more in excess))) == ["not-allowed"] * 6
    project.user_settings(sandbox="off")
    born, free = runs(parent, "call wide", "call echo")
    child = akumas.status(born["id"])
    assert (child.actions, child.writable) == (("akuma.call", "task.add"), (str(granted),))
    assert (child.mode, child.budget.holder) == ("confined", parent.id)
    assert free["error"]["code"] == "cannot-budget"


def test_a_readonly_workers_child_is_readonly(akumas):
    born, refused = runs(akumas.call("full", readonly=True), "call full", "call full --writable .")
    assert akumas.status(born["id"]).readonly
    assert refused["error"]["code"] == "not-allowed"


def test_a_worker_that_has_to_ask_can_neither_approve_nor_call_one_that_need_not(project, akumas):
    project.user_settings(sandbox="ask")
    guarded = project.json("call", "full")
    project.user_settings()
    commands = ["call sh", "call full 'ask rm' --alias @c --wait 1m", "approve @c", "deny @c"]
    results = runs(akumas.select(guarded["id"]), *commands)
    assert codes(results) == ["not-allowed", "paused", "not-allowed", "ok"]


def test_a_directory_that_has_become_a_link_is_not_followed(project, akumas, tmp_path):
    (project.root / "sub").mkdir()
    parent = akumas.call("full")
    runs(parent, "call sh --workdir sub --alias @child")
    parent.ask(f"sh rmdir sub; ln -s {tmp_path} sub")
    assert codes(runs(parent, "tell @child pwd")) == ["no-directory"]


actions = st.lists(st.sampled_from(ACTIONS))


@given(actions, actions, st.sampled_from(ACTIONS))
def test_narrowing_grants_exactly_what_both_grant(wanted, held, action):
    def may(granted):
        return Caller("", tuple(granted)).may(action)

    assert may(narrowed(wanted, held)) == (may(wanted) and may(held))


def test_a_kill_stops_the_descendants_that_are_at_work(akumas):
    parent, other = akumas.call("full"), akumas.call("sh", "sleep 600")
    child, resting = runs(parent, "call full", "call full")
    (grandchild,) = runs(akumas.select(child["id"]), "call sh 'sleep 600'")
    killed = akumas.kill([parent.id]).rows
    assert [(row.id, row.life) for row in killed] == [
        (parent.id, "killed"),
        (grandchild["id"], "killed"),
    ]
    assert (akumas.status(resting["id"]).life, other.status().life) == ("asleep", "running")


def test_a_worker_runs_a_contract_with_a_reviewer_whose_checkout_is_not_its_own(project, akumas):
    verdict = json.dumps({"satisfied": True, "summary": "Fine"})
    for name, script in (
        ("maker", "echo 42 > answer"),
        ("critic", f"test -f answer && echo '{verdict}'"),
    ):
        project.archetype(
            name, provider="command", command=["sh", "-c", f"cat >/dev/null; {script}"]
        )
    lead = akumas.call("full", allowed=["contract.*"])
    (report,) = runs(lead, "run --objective Answer --gates '' --worker maker --reviewer critic")
    assert report.get("outcome") == "landed", report
    checkout = Path(akumas.status(report["workers"][-1]).workdir)
    checkout.mkdir()
    intrusions = (f"call full --workdir {path}" for path in (checkout, checkout.parent))
    assert codes(runs(lead, *intrusions)) == ["not-allowed"] * 2
