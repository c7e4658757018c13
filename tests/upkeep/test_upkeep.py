from keiyaku.akuma.store.database import WorkerStore
from keiyaku.checks.scratch import Scratch
from keiyaku.sandbox.places import place_of
from keiyaku.world import World
from support.contracts import Bound, document, ungated, verified
from support.hints import follow
from support.project import wait_until, write
from support.workers import Shell


def faults(project, **options):
    rows = project.json("doctor", **options)["rows"]
    assert all(row["fix"] for row in rows if row["status"] != "ok")
    return {row["subject"] for row in rows if row["status"] == "fault"}


def test_doctor_finds_no_fault_in_a_missing_agent_or_outside_git(project, tmp_path):
    project.archetype("absent", provider="command", command=["no-such-program"])
    ungated(project)
    assert faults(project) == faults(project, cwd=tmp_path) == set()


def test_doctor_names_all_that_is_broken(project):
    junk = "not a database" * 100
    write(project.root / ".git/keiyaku", {"contracts.sqlite": junk, "later.sqlite": junk})
    refusal = project.run("ls", "kei/", exit=3).stderr
    assert "database contracts" in follow(project, refusal, "system/db: keiyaku doctor", exit=1)
    write(project.root, {".keiyaku/settings.json": "{"})
    project.archetype("odd", provider="nobody")
    expected = {"settings", "archetype odd", "database contracts", "database later"}
    assert faults(project, exit=1) == expected


def test_clean_removes_only_what_landed(project):
    def refs():
        names = project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku").split()
        return {"/".join(name.split("/")[2:4]) for name in names}

    verified(project, title="landed").commit({"a": "1"}).deliver()
    ungated(project, title="undone").commit({"b": "1"}).deliver()
    project.git("reset", "--hard", "HEAD~")
    Bound(project, title="dropped").commit({"c": "1"}).deliver()
    project.run("abandon", "dropped")
    verified(project, "echo $((6 * 7))!; false", title="red").commit({"d": "1"}).deliver(exit=1)
    before, history = refs(), project.json("history", "kei/landed")
    assert project.json("clean")["rows"] == []
    planned = project.json("clean", "--older-than", "0s", "--dry-run")["rows"]
    assert refs() == before
    removed = project.json("clean", "--older-than", "0s")["rows"]
    assert [row["kind"] for row in removed] == [row["kind"] for row in planned]
    assert "runs of checks" in [row["kind"] for row in removed]
    assert before - refs() == {"delivered/landed"}
    assert project.json("history", "kei/landed") == history
    assert "42!" in project.json("history", "kei/red")["rows"][-1]["output"]


def test_abandoned_scratch_directories_go_and_those_in_use_stay(project):
    scratch = Scratch(World.at(project.root))
    with scratch.directory() as living:
        write(scratch.root, {"dead/file": "", "dead.lock": ""})
        with scratch.directory():
            assert not (scratch.root / "dead").exists()
        project.run("clean", "--older-than", "0s")
        assert living.is_dir()
    assert list(scratch.root.iterdir()) == []


def test_settings_say_where_each_came_from(project):
    project.user_settings(checks={"lint": {"run": "a"}, "unit": {"run": "b"}})
    project.settings(checks={"unit": {"run": "c"}}, sandbox="off")
    found = project.json("settings")
    rows = {row["name"]: (row["value"], row["source"]) for row in found["rows"]}
    assert rows["checks.lint"][1] == str(project.home / "settings.json")
    assert rows["checks.unit"][1] == str(project.root / ".keiyaku/settings.json")
    assert rows["sandbox"] == ("on", "default")
    assert "ignored" in found["notes"][0]


def test_a_worker_may_only_read(project):
    project.user_settings(checks={"lint": {"run": "private-words"}})
    shell = Shell(project)
    shown = shell("keiyaku settings")
    assert "checks.lint" in shown
    assert "private-words" not in shown
    assert shell("keiyaku clean --json; keiyaku reconcile --json").count("not-allowed") == 2


def test_clean_takes_temporary_files_caches_and_hidden_files(project, tmp_path):
    write(tmp_path, {"hidden/data": "1"})
    text = document() + "\n## Verification\n```bash hidden\ntrue\n```\n"
    first, second = (Bound(project, "--hidden-dir", tmp_path / "hidden", text=text) for _ in "12")
    world, shell = World.at(project.root), Shell(project)
    wait_until(lambda: not WorkerStore(world).worker(shell.id).supervisor_id)
    cache, place = world.home / "caches" / world.name, place_of(world, shell.id)
    write(cache, {"checks/pip/wheel": "1"})
    write(place, {"tmp/junk": "1", "state/conversation": "1"})

    def clean_after(contract):
        project.run("abandon", contract.id)
        return {row["kind"] for row in project.json("clean", "--older-than", "0s")["rows"]}

    assert "hidden files" not in clean_after(first)
    assert not (cache / "checks").exists()
    assert not (place / "tmp/junk").exists()
    assert (place / "state/conversation").exists()
    assert "hidden files" in clean_after(second)
    assert "--hidden-dir" in project.run("bind", "--fork-of", first.id, exit=1).stderr
