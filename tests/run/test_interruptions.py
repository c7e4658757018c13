"""What cuts into a run's work ends no watch, wastes no turn, and loses nothing that was said."""

import pytest

from keiyaku import Akumas, Contracts, Runs, Tasks, World, task_link
from keiyaku.api.operation import Session
from keiyaku.system.threads import in_background
from support.faces import install_scripted_provider
from support.project import wait_until


def worker(project, script):
    command = ["bash", "-c", f'prompt=$(cat); slug=$(basename "$PWD"); {script}']
    project.archetype("worker", provider="command", command=command)


@pytest.fixture
def world(project):
    world = World.at(project.root)
    yield world
    Runs.of(world).stop(all=True, now=True)


def briefings(world, id):
    return task_link.repository(world).journal.get(id).briefings


def test_a_watch_outlives_the_abandoning_of_a_contract_under_way(project, world, signals):
    worker(project, f"touch $slug; [[ $slug = b ]] || {{ {signals.command('a', hold=True)}; }}")
    Tasks.of(world).compose("+ a\n+ b")
    runs = Runs.of(world)
    watching = in_background(lambda: runs.run(ready=True, watch=True, gates=[]))
    signals.wait_for("a")
    Contracts.of(world).abandon("a")
    wait_until(lambda: watching.done() or (project.root / "b").exists())
    runs.stop(all=True)
    outcomes = {row.id: row.outcome for row in watching.result().rows}
    assert outcomes == {"kei/a": "abandoned", "kei/b": "landed"}


def test_a_task_that_is_edited_while_it_is_bound_reaches_the_worker(project, world):
    worker(project, "touch work")
    Tasks.of(world).add("A", body="Once.")
    path = project.root / ".keiyaku/tasks/a.md"

    def edit(line):
        if line.startswith("bound "):
            path.write_text(path.read_text().replace("Once.", "Twice."))

    session = Session(world, cwd=project.root)
    session.progress = edit
    assert Runs(session).run(ready=True, gates=[]).rows[0].outcome == "landed"
    (briefing,) = briefings(world, "kei/a")
    assert "Twice." in briefing.prompt


def test_an_objection_outlasts_a_turn_that_failed(project, world):
    worker(project, "echo >> turns; [[ $(wc -l < turns) != 2 ]]")
    runs = Runs.of(world)
    runs.run(objective="Go")
    Contracts.of(world).review("go", satisfied=False, summary="Use tabs")
    assert runs.run(contracts=["go"]).rows[0].outcome == "failed"
    assert runs.run(contracts=["go"]).rows[0].outcome == "waiting"
    assert "Use tabs" in briefings(world, "kei/go")[-1].prompt


def test_an_interruption_costs_no_round_and_a_stop_leaves_no_stale_brief(project, world, signals):
    hang = signals.command("working", hold=True)
    worker(
        project,
        f"case $prompt in *Mended*) touch done;; Hurry*) ;; *) touch work; {hang};; esac",
    )
    runs = Runs.of(world)
    options = {"checks": ["test -e done"], "gates": ["verified"], "rounds": 2}
    running = in_background(lambda: runs.run(objective="Go", **options))
    signals.wait_for("working")
    Akumas.of(world).select(briefings(world, "kei/go")[0].worker).tell("Hurry", interrupt=True)
    wait_until(lambda: running.done() or len(briefings(world, "kei/go")) == 2)
    assert [each.round for each in briefings(world, "kei/go")] == [1, 1]

    signals.wait_for("working", times=2)
    (run,) = runs.stop(all=True).rows
    with open(run.log) as log:
        wait_until(lambda: "stopping" in log.read())
    signals.release("working")
    assert running.result().rows[0].outcome == "paused"
    Contracts.of(world).amend("go", "## Append: Objective\nMended.")
    assert runs.run(contracts=["go"], proof="none").rows[0].outcome == "landed"
    assert len(briefings(world, "kei/go")) == 3


def test_a_watch_hears_each_permission_of_a_turn_and_respects_a_kill(
    project, world, signals, tmp_path, monkeypatch
):
    install_scripted_provider(project, tmp_path, monkeypatch)
    steps = []
    for name in "ab":
        steps += [f"ask {name}", f"sh bash -c '{signals.command(name, hold=True)}'"]
    project.archetype("worker", provider="full", model="\n".join([*steps, "ask c"]))
    Tasks.of(world).add("A")
    runs = Runs.of(world)
    watching = in_background(lambda: runs.run(ready=True, watch=True))

    def wait_for(id, outcome):
        def outcomes():
            return [run.contracts[id].outcome for run in runs.ls().rows if id in run.contracts]

        wait_until(lambda: outcomes() == [outcome])

    wait_for("kei/a", "paused")
    asker = Akumas.of(world).select(briefings(world, "kei/a")[0].worker)
    for name in "ab":
        asker.approve()
        signals.wait_for(name)
        wait_for("kei/a", "working")
        signals.release(name)
        wait_for("kei/a", "paused")
    asker.kill()
    Tasks.of(world).add("B")
    wait_for("kei/b", "paused")
    runs.stop(all=True)
    watching.result()
    Akumas.of(world).select(briefings(world, "kei/b")[0].worker).kill()
    assert len(briefings(world, "kei/a")) == 1


def test_a_watch_outlives_a_slip_in_the_settings(project, world, signals):
    worker(project, f"touch $slug; {signals.command('working', hold=True)}")
    Tasks.of(world).add("A")
    lines = []
    session = Session(world, cwd=project.root)
    session.progress = lines.append
    watching = in_background(lambda: Runs(session).run(ready=True, watch=True, gates=[]))
    signals.wait_for("working")
    path = world.home / "settings.json"
    path.touch()
    sound = path.read_text() or "{}"
    path.write_text("{,")
    signals.release("working")
    wait_until(lambda: watching.done() or any("settings.json" in line for line in lines))
    path.write_text(sound)
    wait_until(lambda: watching.done() or (project.root / "a").exists())
    Runs.of(world).stop(all=True)
    assert [(row.outcome, row.rounds) for row in watching.result().rows] == [("landed", 1)]
