import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from keiyaku import Tasks, World
from support.agents import claude_archetype
from support.contracts import Bound, landings, result_of
from support.hints import follow
from support.model import Model, Shell
from support.project import wait_until

RUN = ("run", "--ready", "--gates", "verified", "--proof", "none", "--check", "test ! -e broken")


def worker(project, script, name="worker"):
    """A shell script that has its prompt in $prompt, and its contract's slug in $slug."""
    command = ["bash", "-c", f'prompt=$(cat); slug=$(basename "$PWD"); {script}']
    project.archetype(name, provider="command", command=command)


def plan(project, needs):
    tasks = Tasks.of(World.at(project.root))
    for title, earlier in needs.items():
        tasks.add(title, needs=earlier)


def states(project):
    rows = project.json("task", "ls", "--all", "--limit", "100")["rows"]
    return {row["id"].removeprefix("task/"): row["state"] for row in rows}


def test_a_task_follows_its_contract(project):
    plan(project, {"a": [], "b": ["a"]})
    first = Bound(project, "--task", "a")
    assert project.json("task", "ready")["rows"] == []
    assert (
        project.json("bind", "-", "--task", "a", stdin="# A\n## Objective\nB", exit=1)["error"][
            "code"
        ]
        == "task-bound"
    )
    project.run("abandon", first.id)
    assert states(project)["a"] == "open"
    Bound(project, "--task", "a", "--gates", "").commit({"a": ""}).deliver()
    assert states(project)["a"] == "done"
    assert [row["id"] for row in project.json("task", "ready")["rows"]] == ["task/b"]


@pytest.mark.long
def test_thirty_tasks_are_worked_off_across_a_kill_with_nothing_done_twice(project, signals):
    needs = {f"t{n}": [f"t{n - 5}", f"t{n - 6}"] if n > 5 else [] for n in range(30)}
    plan(project, needs)
    worker(
        project,
        f"""{signals.command("$slug")}; touch $slug
        case $slug in
          t3) if test -e broken; then rm broken; else touch broken; fi ;;
          t0|t1) {signals.command("clash", hold=True)}
                 if grep -q '<<<' README.md; then echo both; else echo $slug; fi > /tmp/$slug
                 cp /tmp/$slug README.md ;;
          t15) {signals.command("halfway", hold=True)} ;;
        esac""",
    )
    first = project.start(*RUN, "-j", "4")
    signals.wait_for("clash", times=2)
    signals.release("clash")
    signals.wait_for("halfway")
    os.kill(first.pid, signal.SIGKILL)
    first.communicate()
    assert len(landings(project)) < 30
    signals.release("halfway")

    assert "failed" not in project.run(*RUN, "-j", "4").stdout
    order = [id.removeprefix("kei/") for id in landings(project)]
    assert sorted(order) == sorted(needs)
    assert all(order.index(need) < order.index(task) for task in needs for need in needs[task])
    assert set(states(project).values()) == {"done"}
    turns = Counter(name for name in signals.seen if name in needs)
    assert (turns["t3"], turns["t0"] + turns["t1"], turns.total()) == (2, 3, 32)
    assert project.git("show", "main:README.md") == "both"


def test_a_failure_stops_only_what_depends_on_it(project):
    plan(project, {"bad": [], "after-bad": ["bad"], "good": [], "after-good": ["good"]})
    project.run("task", "add", "malformed", "--body", "## Verification\n```python\npass\n```")
    worker(project, "touch $slug; test $slug != bad || touch broken")
    closing = project.run(*RUN, "-j", "2", "--rounds", "1", exit=1).stdout
    assert "2 failed" in closing
    assert "must name one of bash" in closing
    expected = {"bad": "in_progress", "after-bad": "open", "good": "done", "after-good": "done"}
    assert states(project) == expected | {"malformed": "open"}


def test_two_runs_never_take_the_same_task(project, signals):
    plan(project, {f"t{n}": [] for n in range(6)})
    worker(project, f"{signals.command('$slug')}; touch $slug")
    runs = [project.start("--json", *RUN, "-j", "2") for _ in range(2)]
    assert sum(result_of(run)["total"] for run in runs) == 6
    assert sorted(signals.seen) == [f"t{n}" for n in range(6)]


@pytest.mark.long
def test_the_next_archetype_takes_over_with_what_was_learned(project):
    plan(project, {"a": []})
    worker(project, "touch broken; echo I tried the lexer", "cheap")
    worker(
        project,
        '[[ $prompt = *"check 1 failed"*"tried the lexer"* ]] && mv broken mended',
        "strong",
    )
    report = project.json(*RUN, "--worker", "cheap,strong", "--rounds", "2")
    assert (report["outcome"], report["rounds"], len(report["workers"])) == ("landed", 3, 2)


@pytest.mark.long
def test_of_three_attempts_exactly_one_lands(project, signals):
    plan(project, {"a": []})
    worker(project, f"touch $slug; {signals.command('ready', hold=True)}")
    run = project.start("--json", *RUN, "--attempts", "3")
    signals.wait_for("ready", times=3)
    signals.release("ready")
    assert [result_of(run)["id"]] == landings(project)
    assert sorted(row["state"] for row in project.json("ls", "kei/")["rows"]) == [
        "abandoned",
        "abandoned",
        "landed",
    ]
    assert states(project) == {"a": "done"}


def test_a_detached_run_goes_on_by_itself(project):
    plan(project, {"a": [], "b": ["a"]})
    worker(project, "touch $slug")
    log = Path(project.json(*RUN, "--detach")["log"])
    wait_until(lambda: "2 landed" in log.read_text())


@pytest.mark.agent
def test_one_budget_caps_the_whole_run(project):
    plan(project, {"a": [], "b": [], "c": []})
    worker(project, "true")
    assert project.json(*RUN, "--budget", "1", exit=1)["error"]["code"] == "cannot-budget"
    with Model(*[Shell("true")] * 500) as model:
        claude_archetype(project, model)
        ran = project.json(*RUN, "-j", "2", "--worker", "claude", "--budget", "0.01", exit=1)
    assert [row["outcome"] for row in ran["rows"]] == ["paused", "paused"]
    assert "budget" in ran["halted"]
    (on_board,) = project.json("status")["runs"]
    assert on_board["cost_usd"] == pytest.approx(sum(row["cost_usd"] for row in ran["rows"]))
    assert len(model.requests) < 100
    assert states(project)["c"] == "open"


def stopped_run(project, signals):
    plan(project, {"a": []})
    worker(project, f"{signals.command('working', hold=True)}; touch $slug", "cheap")
    run = project.start(*RUN, "--worker", "cheap")
    signals.wait_for("working")
    assert project.json("status")["attention"] == []
    run.send_signal(signal.SIGINT)
    run.communicate()
    signals.release("working")


def test_a_stopped_run_needs_attention_and_goes_on_with_its_own_worker(project, signals):
    stopped_run(project, signals)
    (concern,) = project.json("status")["attention"]
    follow(project, concern["next"], "board/read_contracts: keiyaku run {}")
    (only,) = project.json("ls", "aku/")["rows"]
    assert only["id"].startswith("aku/cheap/")
    assert landings(project) == ["kei/a"]


def test_a_stopped_plan_goes_on_with_its_own_worker(project, signals):
    stopped_run(project, signals)
    assert project.json(*RUN)["workers"][0].startswith("aku/cheap/")


def test_a_stopped_run_goes_on_with_the_worker_that_is_named_now(project, signals):
    stopped_run(project, signals)
    worker(project, "touch by-strong", "strong")
    project.run(*RUN, "--worker", "strong")
    assert (project.root / "by-strong").exists()


def test_a_task_that_was_dropped_meanwhile_is_not_taken_up(project, signals):
    stopped_run(project, signals)
    note = project.run("task", "drop", "a").stderr
    assert project.json(*RUN, "--worker", "cheap")["rows"] == []
    follow(project, note, "api/task_contracts: keiyaku abandon {}")
    assert project.json("status", "kei/a")["state"] == "abandoned"


def test_a_failed_turn_is_on_the_board_once_and_until_the_contract_closes(project):
    plan(project, {"a": []})
    worker(project, "exit 1")
    project.run(*RUN, exit=1)
    assert [concern["id"] for concern in project.json("status")["attention"]] == ["kei/a"]
    worker(project, "touch $slug", "strong")
    project.run("run", "a", "--worker", "strong")
    assert project.json("status")["attention"] == []


@pytest.mark.long
def test_a_parent_comes_after_its_parts_and_other_namespaces_are_left(project):
    project.run("task", "add", "Elsewhere", "--namespace", "other")
    project.run("task", "namespace", "here")
    outline = "+ Whole pri=0\n  # Why\n  Prose.\n  + One\n  + Two needs=one\n  + Last\n    + Leaf needs=whole"
    project.run("task", "compose", "-", stdin=outline)
    worker(project, "touch $slug")
    project.run(*RUN, "-j", "2")
    assert landings(project) == ["kei/one", "kei/two", "kei/whole", "kei/leaf"]
    assert states(project)["here/last"] == "done"  # It only groups.
