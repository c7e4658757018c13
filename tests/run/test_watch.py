"""A run as a whole: its record, its options, stopping it, and one that stays."""

import os
import signal
from pathlib import Path

import pytest

from keiyaku import Contracts, KeiyakuError, Runs, Tasks, World, run_store
from keiyaku.api.board import Boards
from keiyaku.api.events import Events
from keiyaku.api.operation import Session
from keiyaku.checks.model import Check
from keiyaku.consent import risks
from keiyaku.contract.terms import parse
from keiyaku.run import programs
from keiyaku.run.resume import go_on
from keiyaku.tui.details import details_of
from keiyaku.tui.rows import rows_of
from support.contracts import landings
from support.hints import follow, said
from support.project import wait_until, write

CHECK = "test ! -e broken"
UNREVIEWED = {"checks": [CHECK], "gates": ["verified"], "proof": "none"}


def worker(project, script, name="worker"):
    command = ["bash", "-c", f'prompt=$(cat); slug=$(basename "$PWD"); {script}']
    project.archetype(name, provider="command", command=command)


@pytest.fixture
def world(project):
    world = World.at(project.root)
    yield world
    Runs.of(world).stop(all=True, now=True)


def outcomes(world):
    """Of the latest run."""
    rows = {}
    for run in Runs.of(world).ls().rows[:1]:
        rows = run.contracts
    return {id.removeprefix("kei/"): row.outcome for id, row in rows.items()}


def test_a_watch_goes_on_after_reviews_new_tasks_and_a_kill(project, world, signals):
    tasks = Tasks.of(world)
    contracts = Contracts.of(world)
    runs = Runs.of(world)
    tasks.add("whole")
    tasks.add("a", parent="whole")
    tasks.add("b", parent="whole", needs=["a"])
    tasks.add("c")
    worker(project, f"{signals.command('$slug')}; echo $RANDOM$RANDOM >> $slug")
    command = ("run", "--ready", "--watch", "--check", CHECK)

    first = project.start(*command)
    wait_until(lambda: outcomes(world) == {"a": "waiting", "c": "waiting"})  # With one slot.
    assert go_on(Session(world), "kei/a") is None
    (killed,) = runs.ls().rows
    os.kill(first.pid, signal.SIGKILL)
    assert "kei/a is waiting: " in first.communicate()[1]
    assert runs.wait(killed.id).failure().code == "lost"

    contracts.review("c", satisfied=False, summary="Say more")
    started = project.json(*command, "--detach")
    wait_until(lambda: outcomes(world) == {"c": "waiting"})
    contracts.review("a", satisfied=True)
    wait_until(lambda: outcomes(world).get("b") == "waiting")
    contracts.review("b", satisfied=True)
    wait_until(lambda: tasks.show("whole").state == "done")

    contracts.abandon("c")  # Its task is open again, and is not paid for again unasked.
    write(project.root, {".keiyaku/tasks/d.md": "---\ntitle: d\n---\n"})
    wait_until(lambda: outcomes(world).get("d") == "waiting")
    assert sorted(signals.seen) == ["a", "b", "c", "c", "d"]
    assert outcomes(world) == {"b": "landed", "c": "abandoned", "d": "waiting"}

    id = started["id"]
    board = Boards.of(world).status()
    assert [(run.id, run.state) for run in board.runs] == [(id, "running")]
    assert id in [row.id for row in rows_of(board)]
    assert "kei/b landed" in details_of(Session(world), id).text.plain
    assert runs.wait(id, timeout=0).failure().exit_code == 124
    assert runs.stop(id, now=True).rows[0].state == "stopped"
    assert f"{id} stopped: " in Path(started["log"]).read_text()
    events = Events.of(world).read("0.0.0").rows
    assert [(event.id, event.kind) for event in events if event.id.startswith("run/")] == [
        (killed.id, "run.started"),
        (killed.id, "run.ended"),
        (id, "run.started"),
        (id, "run.ended"),
    ]
    assert Events.of(world).read(events[-1].cursor).rows == []


def test_a_contract_keeps_its_options_and_a_named_watch_ends_with_it(project, world):
    worker(project, "echo $RANDOM$RANDOM >> work", "cheap")
    write(world.home, {"settings.json": '{"run": {"worker": "cheap", "turnTimeout": "1h"}}'})
    runs = Runs.of(world)
    contracts = Contracts.of(world)
    lines = []
    Runs(Session(world, progress=lines.append)).run(objective="Work", rounds=1)
    assert any(line.startswith("no check will test the work on 'Work'") for line in lines)
    write(world.home, {"settings.json": "{}"})

    contracts.review("work", satisfied=False, summary="Again")
    resumed = runs.wait(go_on(Session(world), "kei/work").id)
    assert (resumed.options.worker, resumed.options.rounds) == ("cheap", 1)
    assert (resumed.options.turn_seconds, resumed.options.silence_seconds) == (3600, 1800)

    started = said(project, "run", "work", "--watch", "--detach", "--rounds", "2")
    wait_until(lambda: outcomes(world) == {"work": "waiting"})
    contracts.review("work", satisfied=True)
    ended = follow(project, started, "cli/run: keiyaku wait {}")
    assert "1 landed" in ended
    assert "worker cheap, rounds 2" in ended
    assert len(project.git("show", "main:work").splitlines()) == 2


def test_a_stop_or_a_killed_worker_starts_no_next_task(project, world, signals):
    runs = Runs.of(world)
    for title in "abcd":
        Tasks.of(world).add(title)
    worker(project, f"touch $slug; {signals.command('$slug', hold=True)}")

    runs.run(ready=True, detach=True, **UNREVIEWED)
    signals.wait_for("a")
    stopping = said(project, "stop", "--all")
    signals.release("a")
    assert "stopped: " in follow(project, stopping, "cli/run_views: keiyaku wait {}")
    assert landings(project) == ["kei/a"]

    id = runs.run(ready=True, detach=True, **UNREVIEWED).id
    signals.wait_for("b")
    project.run("kill", "kei/b")
    assert "was killed" in runs.wait(id).halted

    id = runs.run(ready=True, detach=True, **UNREVIEWED).id
    signals.wait_for("c")
    assert runs.stop(id, now=True).rows[0].contracts["kei/c"].outcome == "paused"
    assert Path(Contracts.of(world).status("c").worktree, "c").exists()
    assert signals.seen == ["a", "b", "c"]
    refusal = said(project, "status", "run/nothing")
    assert id in follow(project, refusal, "run_store: keiyaku ls run/")


def test_regions_are_kept_apart_and_a_dry_run_says_so(project, world, signals):
    tasks = Tasks.of(world)
    tasks.add("whole", priority=0)
    tasks.add("a", parent="whole", priority=0, body="## Region\n`a`\n`src/`")
    tasks.add("b", priority=1, body="## Region\n`b`\n`src/b.py`")
    tasks.add("c", priority=2)
    worker(project, f"touch $slug; {signals.command('$slug', hold=True)}")
    runs = Runs.of(world)

    events = Events.of(world).read().rows
    steps = runs.run(ready=True, jobs=2, dry_run=True, **UNREVIEWED).steps
    assert [(step.action, step.id, list(step.after)) for step in steps] == [
        ("start", "task/a", []),
        ("start", "task/c", []),
        ("group", "task/whole", ["task/a"]),
        ("start", "task/b", ["task/a"]),
    ]
    assert Events.of(world).read().rows == events

    runs.run(ready=True, jobs=2, detach=True, **UNREVIEWED)
    signals.wait_for("a")
    signals.wait_for("c")
    assert outcomes(world) == {"a": "working", "c": "working"}


def test_a_check_runs_where_it_was_typed_and_needs_its_programs(project, world):
    project.commit({"my dir/check.sh": "test -e ../made\n"})
    worker(project, "touch made")
    runs = Runs(Session(world, cwd=project.root / "my dir"))
    with pytest.raises(KeiyakuError, match=r"(?s)needs no-such-tool.*programs by path"):
        runs.run(objective="Make", checks=["no-such-tool ."])
    assert not Contracts.of(world).exists("make")
    ran = runs.run(objective="Make", checks=["sh check.sh"], gates=["verified"])
    assert (ran.rows[0].outcome, ran.rows[0].rounds) == ("landed", 1)


def test_a_program_that_setup_installs_is_not_missing(project, world, monkeypatch):
    monkeypatch.setenv("PATH", f"tools:{os.environ['PATH']}")
    project.commit({".gitignore": "tools/\n"})
    install = "mkdir tools; cp /bin/true tools/lint"
    project.settings(worktree={"create": [{"argv": ["sh", "-c", install]}]})
    worker(project, "touch made")
    with pytest.raises(KeiyakuError, match="needs no-such-tool"):
        Runs.of(world).run(objective="Make", checks=["lint && no-such-tool"])


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cd x && A=1 one -q | two\nthree > out", ["one", "two", "three"]),
        ("./bin/tool; $TOOL; ! gone; maybe || true", []),
        ("if command -v opt; then opt; fi", []),
        ("pip install . && made", ["pip"]),
        ("PATH=bin:$PATH made", []),
        (". venv/activate\nmade", []),
        ("mine() { true; }\nmine", []),
    ],
)
def test_only_a_program_that_is_sure_to_be_sought_is_needed(script, expected):
    assert [name for _, name in programs.needed([Check("check 1", script)])] == expected


@pytest.mark.parametrize(
    "body",
    [
        "Do it.\n## Verification\n- [ ] It works",
        "## Criteria\n- Quick\n## Verification\n- [ ] It works\n## Design\nPlain",
        "## Verification\n- [ ] It works\n## Criteria\n- Quick",
    ],
)
def test_a_prose_verification_is_read_as_criteria(body):
    terms = parse.parse(parse.of_task("Title", body))
    criteria = terms.document.partition("## Criteria")[2].partition("##")[0]
    assert "- [ ] It works" in criteria
    assert ("Quick" in criteria) == ("Quick" in body)
    assert "Verification" not in terms.document


@pytest.mark.parametrize(
    ("name", "value", "needs_trust"),
    [
        ("worker", "other", True),
        ("reviewer", "other", True),
        ("budget", 11, True),
        ("budget", None, True),
        ("budget", 9, False),
        ("attempts", 2, True),
        ("proof", "none", True),
        ("gates", ["verified"], True),
        ("gates", ["verified", "reviewed", "proven"], False),
        ("pullRequest", True, True),
        ("rounds", 2, False),
    ],
)
def test_a_projects_defaults_need_trust_to_loosen_anything(name, value, needs_trust):
    risk = risks.of(risks.ProjectEntry("run", name, value), {"run": {"budget": 10}})
    assert bool(risk) == needs_trust


def test_a_watch_hears_an_answer_a_resumed_task_and_a_mended_target(project, world, signals):
    tasks = Tasks.of(world)
    project.commit({"broken": ""})
    project.settings(checks={"health": {"run": CHECK}})
    tasks.add("a")
    worker(
        project,
        f"""{signals.command("$slug")}; touch $slug
        [[ $prompt = *Purple* ]] || echo 'QUESTION: Which colour?'""",
    )
    runs = Runs.of(world)
    id = runs.run(ready=True, watch=True, detach=True, gates=["verified"], proof="none").id
    wait_until(lambda: outcomes(world) == {"a": "blocked"})
    tasks.move("hold", ["a"])
    project.run("answer", "kei/a", "Purple")
    tasks.move("resume", ["a"])
    wait_until(lambda: outcomes(world) == {"a": "failed"})
    turns = len(signals.seen)

    runs.stop(id)
    runs.wait(id)
    tasks.add("b")  # The next watch knows that the target is red, and pays no turn to learn it.
    id = runs.run(ready=True, watch=True, detach=True, gates=["verified"], proof="none").id
    wait_until(lambda: "watching" in Path(runs.status(id).log).read_text())
    tasks.add("health", body="## Verification\n```sh\nno-such-tool\n```")
    wait_until(lambda: outcomes(world) == {"task/health": "failed"})
    tasks.move("drop", ["b"])
    project.git("rm", "-q", "broken")
    project.git("commit", "-qm", "Mend")
    wait_until(lambda: outcomes(world) == {"a": "landed", "task/health": "failed"})
    assert len(signals.seen) == turns
    assert runs.ls().total == 2


@pytest.mark.parametrize(
    ("record", "names"),
    [
        (
            run_store.Run,
            "id state request options repository workdir owner log started_at ended_at stop_now"
            " cost_usd tokens contracts halted error_code error_message",
        ),
        (run_store.RunRequest, "contracts tasks watch bind typed defaults attempts jobs inherited"),
        (run_store.BindOptions, "checks gates target pull_request proof"),
        (run_store.RunRow, "outcome reason"),
    ],
)
def test_stored_runs_keep_their_keys(record, names):
    assert set(record.__struct_encode_fields__) == set(names.split())
