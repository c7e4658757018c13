"""fork, what `status` shows, providers by entry point, and each way of being confined."""

import sqlite3
from contextlib import closing

import pytest

from keiyaku import KeiyakuError
from keiyaku.sandbox.places import state_of

pytestmark = pytest.mark.usefixtures("scripted")


def test_a_fork_remembers_up_to_its_turn_and_then_goes_its_own_way(project, akumas, tmp_path):
    source = akumas.call("full", budget=5)
    for prompt in "keep a", "say two":
        source.ask(prompt)
    (tmp_path / "other").mkdir()
    made = project.json("fork", source.id, "--at", "turn/1", "--workdir", tmp_path / "other")
    fork = akumas.select(made["id"])
    assert fork.ask("recall").answer == "a"
    fork.idle()
    assert fork.ask("recall").answer == "a a"
    assert (fork.ask("keep b").answer, source.ask("keep c").answer) == ("ab", "ac")
    assert fork.ask("sh pwd").answer == str(tmp_path / "other")
    assert f"{source.id} at turn/1" in project.run("status", fork.id).stdout
    assert fork.status().budget.limit_usd == 5


def test_a_fork_that_cannot_be_says_why(project, akumas):
    echo, full = akumas.call("echo"), akumas.call("full")
    echo.ask("hello")
    full.ask("ask rm")
    for worker, turn, words in (
        (echo, 1, "cannot fork"),
        (full, 1, "not ended"),
        (full, 2, "no turn"),
    ):
        with pytest.raises(KeiyakuError, match=words):
            worker.fork(turn)
    assert akumas.ls().total == 2


def test_status_has_changed_files_and_spending(project, akumas):
    worker = akumas.call("full")
    worker.ask("\n".join(["spend 0.5", *(f"edit f{n}" for n in range(25)), "edit f0"]))
    status = project.json("status", worker.id)
    assert (status["changed"][:2], status["changed_total"]) == (["f0", "f24"], 25)
    assert (status["cost_usd"], status["input_tokens"]) == (0.5, 10)
    assert "and 5 more" in project.run("status", worker.id).stdout


@pytest.mark.parametrize("mode", ["on", "ask"])
def test_status_says_who_pays_and_other_providers_keys_stay_behind(project, akumas, mode):
    project.user_settings(sandbox=mode)
    name = project.json("call", "full")["id"]
    assert akumas.status(name).payer == "subscription"
    keys = {"SCRIPTED_API_KEY": "made-up", "OPENAI_API_KEY": "other"}
    script = "sh echo $SCRIPTED_API_KEY/$OPENAI_API_KEY"
    assert project.json("ask", name, script, env=keys)["answer"] == "made-up/"
    assert "API key in $SCRIPTED_API_KEY" in project.run("status", name).stdout


def test_a_provider_that_does_not_load_is_named(project, akumas):
    project.archetype("lost", provider="lost")
    with pytest.raises(KeiyakuError, match=r"\(absent:x\) does not load"):
        akumas.call("lost")


def test_confined_readonly_and_writable_hold_a_command(project, akumas, tmp_path):
    (tmp_path / "out").mkdir()
    worker = akumas.call("sh", readonly=True, writable=[tmp_path / "out"])
    assert "Read-only" in worker.ask(f"touch {tmp_path}/out/made; touch made").error
    assert (tmp_path / "out/made").exists()
    assert not (project.root / "made").exists()


def test_unconfined_what_cannot_be_held_is_refused_and_receipts_say_so(project, akumas):
    project.user_settings(sandbox="ask")
    for arguments in ["plain"], ["sh", "--readonly"], ["sh", "--writable", "."]:
        error = project.json("call", *arguments, exit=1)["error"]
        assert error["code"] == "cannot-confine"
        assert "own sandbox" in error["hint"] and '"sandbox": "off"' in error["hint"]
    for arguments in ["sh", "true"], ["full", "--readonly"]:
        assert "(unconfined)" in project.run("call", *arguments).stdout
    project.user_settings(sandbox="off")
    asked = project.json("call", "plain", "say hi", "--wait", "1m")
    assert (asked["answer"], asked["confinement"]) == ("hi", "unconfined")


def test_a_fork_gets_a_snapshot_of_a_database_that_is_in_use(akumas):
    source, world = akumas.call("full"), akumas.session.world
    source.ask("keep a")
    live = sqlite3.connect(state_of(world, source.id) / "agent.db", isolation_level=None)
    live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    live.executescript("BEGIN; INSERT INTO t VALUES (2)")
    state = state_of(world, source.fork(1).id)
    # A file and its log, copied one after the other, may not fit together.
    assert [path.name for path in state.glob("agent.db*")] == ["agent.db"]
    with closing(live), closing(sqlite3.connect(state / "agent.db")) as copy:
        assert copy.execute("SELECT n FROM t").fetchall() == [(1,)]
