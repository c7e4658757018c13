"""`map`, `Host`, keys across a killed script, the public names and the examples."""

import subprocess
import sys
from pathlib import Path

import pytest

import keiyaku
from keiyaku import Akuma, Akumas, Host, KeiyakuError
from support.project import wait_until, write

EXAMPLES = Path(__file__).parents[2] / "examples"
PRELUDE = "from keiyaku import *; akumas = Akumas.of(World.at('.'))\n"


def python(project, *arguments):
    argv = [sys.executable, *arguments]
    return subprocess.Popen(argv, cwd=project.root, stdout=subprocess.PIPE, text=True)


def printed(process):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 0
    return lines


def test_the_sdk_offers_its_public_names():
    def public(kind):
        return " ".join(sorted(name for name in vars(kind) if not name.startswith("_")))

    names = " ".join(getattr(keiyaku, name).__name__ for name in keiyaku.__all__)
    assert names == (
        "Akuma Akumas Answers Contracts Host KeiyakuError Mapped Plans Reports Result Runs Status"
        " Tasks World"
    )
    assert public(Akumas) == "call map require_archetypes select stop_turn"
    assert public(Akuma) == "answer approve ask deny fork fund history idle kill select status tell"


def test_map_gives_each_prompt_a_fresh_worker_and_keeps_every_outcome(akumas):
    prompts = ["echo 1; exit", "exit 3", "echo no; exit", "echo 1; exit"]
    done = akumas.map("sh", iter(prompts), schema=int, key="k")
    assert [each.prompt for each in done] == prompts
    assert [(each.result.reason, each.result.answer) for each in done] == [
        ("answered", 1),
        ("failed", None),
        ("invalid-output", None),
        ("answered", 1),
    ]
    assert len({each.result.id for each in done}) == 4
    with pytest.raises(KeiyakuError, match="empty"):
        akumas.map("sh", ["true", " "])
    assert akumas.ls().total == 4


def test_a_script_killed_halfway_and_run_again_repeats_no_turn(project, akumas, gate):
    prompts = [f"echo {n} | tee -a paid; {gate.script if n == 1 else ''}" for n in range(3)]
    script = f"for m in akumas.map('sh', {prompts}, concurrency=1, key='k'): print(m.result.answer)"
    with python(project, "-c", PRELUDE + script) as first:
        gate.reached()
        first.kill()
    assert akumas.ls().total == 2
    gate.open()
    assert printed(python(project, "-c", PRELUDE + script)) == ["0", "1", "2"]
    assert (project.root / "paid").read_text() == "0\n1\n2\n"


def test_closing_a_host_stops_its_runs_and_no_others(akumas, gate, signals):
    with Host() as host:
        owned = akumas.call("sh", gate.script, host=host)
        queued = owned.tell("echo queued", key="k")
        foreign = akumas.select(owned.id).tell("echo foreign")
        reused = akumas.call("sh")
        reused.ask("true", host=host)
        later = reused.tell(f"{gate.script}; echo later")
        signals.wait_for("gate", 2)
    assert owned.history().rows[0].ending == "killed"
    assert akumas.result(queued.message).cut_short
    assert akumas.result(foreign.message).answer == "foreign"
    gate.open()
    assert akumas.result(later.message).answer == "later"
    with pytest.raises(KeiyakuError, match="has closed"):
        owned.tell("true")
    assert akumas.select(owned.id).ask("-", key="k").answer == "queued"


def test_a_hosts_death_stops_its_runs(project, akumas, gate):
    script = f"akumas.call('sh', alias='@a', host=Host()).ask({gate.script!r})"
    with python(project, "-c", PRELUDE + script) as owner:
        gate.reached()
        owner.kill()
    assert akumas.idle("@a").life == "killed"


def test_closing_a_host_ends_a_paused_turn(akumas, scripted):
    with Host() as host:
        worker = akumas.call("full", budget=1, host=host)
        assert worker.ask("runaway 1").reason == "paused"
    assert worker.status().life == "killed"


def test_a_confined_workers_script_has_map_and_hosts_too(project, akumas):
    script = """with Host() as host:
    print(akumas.map('echo', ['mapped'], host=host)[0].result.answer)
    akumas.call('sh', 'touch began; sleep 600', alias='@child', host=host)
    while not os.path.exists('began'): time.sleep(0.02)"""
    write(project.root, {"script.py": f"import os, time\n{PRELUDE}{script}"})
    assert akumas.call("sh").ask("python script.py").answer == "mapped"
    wait_until(lambda: akumas.status("@child").life == "killed")


def test_the_claims_example_sorts_claims_and_repeats_no_turn(project, akumas):
    model = """case $(cat) in
        List*) echo '{"claims": ["true", "false", "shaky", "odd"]}';;
        Check*": false"*) echo '{"supported": false, "evidence": ""}';;
        Check*": odd"*) exit 1;;
        Check*) echo '{"supported": true, "evidence": "seen"}';;
        Refute*": shaky"*) echo '{"refuted": true, "reason": "no"}';;
        Refute*) echo '{"refuted": false, "reason": ""}';; esac"""
    project.archetype("model", provider="command", command=["sh", "-c", model])
    verdicts = ["stands: 'true'", "unsupported: 'false'", "refuted: 'shaky'", "unchecked: 'odd'"]
    for _ in range(2):
        assert printed(python(project, EXAMPLES / "claims.py", "README.md", "model")) == verdicts
        assert akumas.ls().total == 1 + 4 + 2


def test_the_tournament_example_ranks_entrants_that_the_judge_cannot_name(project, akumas):
    entrants = {"bronze": "1", "gold": "3", "silver": "2"}
    for name, answer in entrants.items():
        project.archetype(name, provider="command", command=["echo", answer])
    higher = """/^A:/ {a = $2} /^B:/ {print "{\\"better\\": \\"" (a > $2 ? "A" : "B") "\\"}"}"""
    project.archetype("judge", provider="command", command=["awk", higher])
    ranking = printed(python(project, EXAMPLES / "tournament.py", "How many?", "judge", *entrants))
    assert ranking == ["4 gold", "2 silver", "0 bronze"]
    seen = repr([akumas.history(row.id) for row in akumas.ls("aku/judge").rows])
    assert "How many?" in seen and not any(name in seen for name in entrants)
