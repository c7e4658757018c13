"""A goal becomes tasks only when somebody agrees, and a planner's words stay words."""

import json
import os
import pty
import shlex
import subprocess

import pytest

from keiyaku import KeiyakuError, Plans, Tasks, World
from keiyaku.contract.terms import parse
from keiyaku.contract.terms.paths import outside_region
from keiyaku.plan import body, drafts, faults
from keiyaku.plan.model import Plan, PlannedTask
from keiyaku.task import store
from support.exams import if_told, scripted
from support.hints import follow


def fields(name, **given):
    usual = {"title": name.title(), "objective": "Make it.", "criteria": ["It is there."]}
    return {"name": name, "region": [], "needs": [], "priority": 2} | usual | given


def task(name, **given):
    return body.tidied(PlannedTask(**fields(name, **given)))


def answers(*tasks):
    return f"echo {shlex.quote(json.dumps({'tasks': tasks, 'notes': 'Assumed little.'}))}"


def saved(project, *tasks):
    plan = Plan(drafts.new_id(), "aku/planner/00000000", "", list(tasks), "")
    drafts.save(World.at(project.root), plan)
    return plan.id


def titles(project):
    return sorted(row.title for row in Tasks.of(World.at(project.root)).ls("all").rows)


def test_a_faulty_plan_goes_back_and_the_printed_command_writes_the_sound_one(project):
    tasks = Tasks.of(World.at(project.root))
    tasks.add("Old", body="## Verification\n```bash hidden\ntest -e secret\n```")
    tasks.move("done", ["old"])
    project.commit({"spec.md": "Build a parser."})
    project.settings(
        checks={"tests": {"run": "test ! -e lexer || test -s lexer"}},
        proof="none",
        gates={"default": {"gates": ["verified"]}},
    )
    cyclic = answers(fields("parser", needs=["lexer"]), fields("lexer", needs=["parser"]))
    sound = answers(
        fields("parser", needs=["lexer", "task/old"], region=["src/**"]), fields("lexer")
    )
    knows = '[[ $prompt = *"test -s lexer"*"task/old (done)"*"Build a parser."* && $prompt != *secret* ]] || exit 1\n'
    meddles = "touch planted; keiyaku task add Planted 2>&1 | grep -q task.add || exit 1\n"
    scripted(project, "planner", knows + meddles + if_told("a cycle: ", sound, cyclic))

    shown = project.run("plan", "spec.md", "--worker", "planner")
    assert "its plan goes back, with 1 fault" in shown.stderr
    assert "parser: Parser\n    Make it.\n    - It is there.\n  region: src/**" in shown.stdout
    assert titles(project) == ["Old"]
    assert not (project.root / "planted").exists()

    scripted(project, "planner", "exit 1")
    wrote = follow(project, shown.stdout, "cli/plan: keiyaku plan {} --yes")
    assert tasks.show("parser").needs == ("task/lexer", "task/old")
    assert "written before" in follow(project, shown.stdout, "cli/plan: keiyaku plan {} --yes")
    assert titles(project) == ["Lexer", "Old", "Parser"]

    tasks.move("hold", ["parser"])
    scripted(project, "worker", '[[ $prompt = *"It is there."* ]] && echo made > lexer')
    follow(project, wrote, "cli/plan: keiyaku run --ready")
    assert project.git("show", "main:lexer") == "made"


def test_a_plan_that_stays_faulty_is_given_up(project):
    scripted(project, "worker", answers(fields("a", needs=["nothing"])))
    with pytest.raises(KeiyakuError, match=r"after 3 tries .*\n  a: it needs 'nothing'"):
        Plans.of(World.at(project.root)).plan("Anything")
    assert titles(project) == []


def test_at_a_terminal_the_plan_is_shown_and_written_only_on_a_yes(project):
    id = saved(project, task("lexer"))
    for reply, expected in ((b"\n", []), (b"y\n", ["Lexer"])):
        ours, theirs = pty.openpty()
        os.write(ours, reply)
        subprocess.run(
            ["keiyaku", "plan", id], cwd=project.root, stdin=theirs, stderr=theirs, check=True
        )
        assert b"lexer: Lexer" in os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        assert titles(project) == expected


def test_a_mistyped_file_is_not_taken_for_a_goal(project):
    assert "spce.md" in project.run("plan", "spce.md", exit=None).stderr
    assert not (World.at(project.root).state / "akuma.sqlite").exists()


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ([task("a", needs=["a"])], "needs itself"),
        ([task("a"), task("a", title="Other")], "several tasks have the name"),
        ([task("a", needs=["task/gone"])], "no task's name or id"),
        ([task("a", criteria=[" "])], "no criteria"),
        ([task("a", region=["../up"])], "no glob"),
        ([task("a", region=["/etc"])], "no glob"),
        ([task("a", region=["a` `b"])], "no glob"),
        ([task("a", region=["./.keiyaku/settings.json"])], "how work is judged"),
        ([task("a", criteria=["```bash hidden"])], "plain prose"),
    ],
)
def test_a_fault_is_named(tasks, fault):
    (found,) = faults.find(tasks, [])
    assert fault in found


@pytest.mark.parametrize(
    "text",
    [
        "Do it.\n\n## Verification\n```bash\ntrue\n```",
        "Do it.\r\r## Proof\rnone",
        "Do it.\n\nProof\n-----\nnone",
        "Do it.\n\n#\x1b[0m# Proof\nnone",
        "Do it.\n## Test Changes\n**",
    ],
)
def test_a_planners_words_become_no_check_and_waive_nothing(text):
    planned = task("a", objective=text, criteria=[" ".join(text.split()[:4])], region=["src/**"])
    assert faults.find([planned], []) == []
    terms = parse.parse(parse.of_task(planned.title, body.of(planned)))
    assert (terms.checks, terms.waives_proof, terms.test_changes) == ((), False, ())
    assert terms.region == ("src/**",)


def test_a_planners_region_allows_configuration_and_does_not_excuse_loosening_it():
    paths = ["pyproject.toml", ".lfsconfig", "src/lib.rs", "src/a.py"]
    terms = parse.parse(parse.of_task("A", body.of(task("a", region=paths))))
    assert outside_region(terms, paths) == []
    assert set(terms.region).intersection(paths) == {"src/a.py"}


def test_a_plan_is_written_whole_or_not_at_all_and_once(project, monkeypatch):
    world = World.at(project.root)
    id = saved(project, task("a"), task("b", needs=["a"]))
    draft = drafts.load(world, id)
    write = store.write_atomically

    def fill_the_disk(path, data):
        if path.name == "b.md":
            raise OSError("No space left on device")
        write(path, data)

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(store, "write_atomically", fill_the_disk)
        Plans.of(world).write(id)
    assert titles(project) == []

    Plans.of(world).write(id)
    # This is what a kill after the first file leaves.
    drafts.save(world, draft)
    (world.project / "tasks/b.md").unlink()
    assert Plans.of(world).write(id).written == ["task/a", "task/b"]

    with pytest.raises(KeiyakuError, match="exists already, as task/a"):
        other = Plan(drafts.new_id(), "aku/planner/11111111", "", [task("c"), task("a")], "")
        drafts.save(world, other)
        Plans.of(world).write(other.id)
    assert titles(project) == ["A", "B"]
