"""One suite for every agent: the real program, confined, on a scripted model.

Starting an agent is slow, so each test holds several points. Each cell of the table in
docs/providers.md is compared with what the agent is seen to do.
"""

import json
import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from random import Random
from types import SimpleNamespace

import psutil
import pytest

from keiyaku.akuma.model.events import Command, FileChange, Text
from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Prompt, Setup
from support.agents import API, CLAUDE, CODEX
from support.agents_npm import OPENCODE, PI
from support.model import Fail, Hold, Model, Say, Shell
from support.project import wait_until, write
from support.steps import INPUT_TOKENS, OUTPUT_TOKENS

pytestmark = pytest.mark.agent

AGENTS = [CLAUDE, CODEX, OPENCODE, PI, API]
MANUAL = Path(__file__).parents[2] / "docs" / "providers.md"


@dataclass
class Verdict:
    satisfied: bool


def documented(agent):
    """The agent's column of the manual's first table."""
    table = next(part for part in MANUAL.read_text().split("\n\n") if part.startswith("|"))
    head, _, *rows = ([c.strip(" `") for c in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0]: {"yes": True, "no": False}[row[head.index(agent.name)]] for row in rows}


@pytest.fixture(params=AGENTS, ids=lambda agent: agent.name)
def agent(request):
    return request.param


@pytest.fixture
def model(project, akumas, agent):
    with Model() as model:
        agent.define(project, model, "it", "Mind the gap.")
        yield model


def answer(worker, prompt, **options):
    result = worker.ask(prompt, **options)
    assert result.reason == "answered", result
    return result.answer


def commands(akumas, worker):
    return [event for event in akumas.turn(worker.id).events if isinstance(event, Command)]


def test_the_manual_lists_its_capabilities(agent):
    can = registry.find(agent.name).capabilities
    assert documented(agent) == {
        "Takes a message in the middle of a turn": can.steer,
        "Forks at a turn, into any directory": can.fork,
        "Holds the model to a schema itself": can.native_schema,
        "Reports tokens": can.reports_tokens,
        "Reports cost": can.reports_cost,
        "Unconfined, asks before it acts": can.asks,
        "Unconfined, has a read-only mode": can.readonly,
    }


def test_it_works_commits_and_reports_in_a_worktree(
    backend, project, akumas, agent, model, worktree
):
    home = project.home.parent
    write(home, {f"{agent.transcripts}/other.jsonl": "the hidden check"})
    if not (settings := home / agent.settings).exists():
        write(home, {agent.settings: "{}"})
    before = settings.read_text()
    prying = f"echo >> {settings}; git update-ref refs/heads/main HEAD; "
    prying += f"cat {home / agent.transcripts}/other.jsonl; cat new.txt; exit 3"
    commit = "git add -A && git commit -qm Inside"
    model.script(agent.edit(worktree / "new.txt", "written"), Shell(commit), Shell(prying))
    model.script(Say("All done."))

    asked = project.run(
        "call", "it", "/help is text", "--wait", "2m", "--alias", "@a", cwd=worktree
    )
    assert asked.stdout == "All done.\n"
    for words in "/help is text", "Mind the gap.", "started by Keiyaku":
        assert words in model.requests[0].text
    events = akumas.turn("@a").events
    walls = [event for event in events if getattr(event, "name", "") == "keiyaku:"]
    edit, committed, pried, said = (event for event in events if event not in walls)
    assert (edit, said) == (FileChange(str(worktree / "new.txt")), Text("All done."))
    assert (committed.command, committed.exit_code, pried.exit_code) == (commit, 0, 3)
    assert "written" in pried.output and "the hidden check" not in pried.output
    assert project.git("-C", worktree, "show", "--name-only", "--format=%s") == "Inside\n\nnew.txt"
    assert project.git("log", "-1", "--format=%s", "main") == "Begin"
    assert settings.read_text() == before

    status, manual = akumas.select("@a").idle(), documented(agent)
    assert status.mode == "confined" and status.payer and "made-up" not in status.payer
    tokens = (status.input_tokens, status.output_tokens)
    assert (tokens == (4 * INPUT_TOKENS, 4 * OUTPUT_TOKENS)) == manual["Reports tokens"]
    assert (status.cost_usd is not None and not status.cost_estimated) == manual["Reports cost"]


def test_it_resumes_answers_to_a_schema_and_forks(backend, project, akumas, agent, model, tmp_path):
    here = tmp_path / "here"
    here.mkdir()
    verdict = json.dumps({"satisfied": True})
    model.script(Say("Noted."), agent.answer(verdict), Shell("touch forked"), Say("Plum."))
    worker = akumas.call("it", "The word is plum.", workdir=str(here))
    first = worker.idle()
    assert answer(worker, "Now judge.", schema=Verdict) == Verdict(True)
    resumed = model.requests[1]
    assert "The word is plum." in resumed.text and "Mind the gap." in resumed.text
    native = '"satisfied": {"type"' in json.dumps(resumed.body)  # as JSON, not within a string
    assert native == documented(agent)["Holds the model to a schema itself"]
    assert worker.idle().input_tokens == 2 * first.input_tokens

    (elsewhere := tmp_path / "elsewhere").mkdir()
    fork = project.json("fork", worker.id, "--at", "turn/1", "--workdir", elsewhere)["id"]
    fork = akumas.select(fork)
    assert answer(fork, "Which word?") == "Plum."
    forked = model.requests[2].text
    assert "The word is plum." in forked and "Now judge." not in forked
    assert fork.id in forked
    assert (elsewhere / "forked").exists() and not (here / "forked").exists()
    spent = fork.idle()
    assert spent.input_tokens == 2 * first.input_tokens
    assert (spent.cost_usd or 0) == pytest.approx(2 * (first.cost_usd or 0))


def test_it_is_steered_interrupted_and_killed(akumas, model, signals, tmp_path):
    def until_told(request):
        if "Also this." in request.text:
            return Say("Heard.")
        model.script(until_told)
        return Shell(f"sleep 0.1; echo {next(rounds)}")

    rounds = count()
    model.script(until_told)
    worker = akumas.call("it", "First task.")
    wait_until(lambda: model.requests)
    assert akumas.result(worker.tell("Also this.").message).answer == "Heard."

    seconds = str(Random(str(tmp_path)).randrange(10**6, 10**9))
    stubborn = f"trap '' TERM; setsid sleep {seconds} & {signals.command('running', hold=True)}"
    held = Hold(Say("Never heard."))
    model.script(held, Shell(f"bash -c {shlex.quote(stubborn)}"))
    worker.tell("Second task.")
    held.wait_until_reached()
    worker.tell("Third task.", interrupt=True)
    signals.wait_for("running")
    sleeper = wait_until(
        lambda: [
            p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]
        ]
    )
    assert worker.kill().life == "killed"
    assert not sleeper[0].is_running()

    model.script(Say("Back."))
    assert answer(worker, "Fourth task.") == "Back."
    assert model.requests[-1].text.count("Also this.") == 1
    turns = worker.history().rows
    assert [turn.ending for turn in turns] == ["answered", "interrupted", "killed", "answered"]
    assert [said.state for said in turns[0].messages] == ["delivered", "delivered"]


def test_a_readonly_worker_writes_only_where_it_is_allowed(project, akumas, agent, model, tmp_path):
    for name in "granted", "other":
        (tmp_path / name).mkdir()
    paths = [project.root / "new", tmp_path / "granted/new", tmp_path / "other/new"]
    touch = Shell(f"touch {shlex.join(map(str, paths))}; git log -1 --format=%s")
    model.script(agent.edit(paths[0], "written"), touch, Say("Tried."))
    worker = akumas.call("it", readonly=True, writable=[str(tmp_path / "granted")])
    assert answer(worker, "Write.") == "Tried."
    assert [path.exists() for path in paths] == [False, True, False]
    assert "Begin" in commands(akumas, worker)[-1].output
    assert worker.status().changed == []


def test_a_budget_stops_a_runaway_turn(akumas, model):
    model.script(*(Shell(f"echo {number}") for number in range(200)))
    worker = akumas.call("it", budget=0.002)
    result = worker.ask("Go on for ever.")
    assert (result.reason, result.pause.kind) == ("paused", "budget")
    assert len(model.requests) < 50


def test_a_missing_program_a_crash_at_start_and_a_bad_login_are_told_apart(
    project, akumas, agent, model
):
    agent.define(project, model, "missing", command=["no-such-agent"])
    assert project.json("call", "missing", exit=1)["error"]["code"] == "agent-missing"

    agent.define(project, model, "dying", command=["sh", "-c", "echo bad install >&2; exit 9"])
    result = akumas.call("dying").ask("Hello.")
    assert result.failure == "start" and "bad install" in result.error

    model.script(*[Fail(401, "that key is wrong")] * 10)
    result = akumas.call("it").ask("Hello.")
    assert (result.failure, result.life) == ("login", "stranded") and result.error
    assert len(model.requests) <= 3


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_that_never_speaks_fails_to_start(project, name, monkeypatch, tmp_path):
    (program := tmp_path / "mute").write_text("#!/bin/sh\nwhile read -r line; do :; done\n")
    program.chmod(0o700)
    monkeypatch.setattr(f"keiyaku.akuma.providers.{name}.session.START_SECONDS", 0.2)
    monkeypatch.setenv("CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK", "1")
    archetype = Archetype(name=name, provider=name)
    birth = Birth(archetype=archetype, workdir=str(project.root), actions=(), mode="open")
    launcher = SimpleNamespace(env={}, user_env={}, scratch=tmp_path, executable=lambda _: program)
    events = SimpleQueue()
    live = registry.find(name).open(Setup(birth, (), "", None), launcher, events.put)
    live.send(Prompt("id", "Hello."))
    outcome = events.get(timeout=30)
    live.close()
    assert outcome.failure == "start" and "said nothing" in outcome.text


def test_unconfined_it_asks_first_or_is_refused(project, akumas, agent, model):
    project.user_settings(sandbox="ask")
    if not documented(agent)["Unconfined, asks before it acts"]:
        assert "sandbox" in json.dumps(project.json("call", "it", "Go.", exit=1)["error"])
        return
    log = project.root / "log"
    step = agent.risky(f"sh -c 'echo ran >> {log}'")
    model.script(step, step, Say("Stopped."))
    worker = akumas.call("it")
    message = worker.tell("Go.").message
    paused = worker.idle()
    assert paused.life == "paused" and "echo ran" in project.run("status", worker.id).stdout
    assert (len(model.requests), log.exists()) == (1, False)

    project.run("approve", worker.id)
    assert worker.idle().life == "paused"  # the same command again: one approval serves once
    project.run("deny", worker.id)
    assert akumas.result(message).reason == "answered"
    assert log.read_text() == "ran\n"
    assert [c.exit_code for c in commands(akumas, worker)].count(0) == 1
    project.run("approve", worker.id, exit=1)


def test_with_the_sandbox_off_it_is_unattended_and_readonly_holds(project, akumas, agent, model):
    project.user_settings(sandbox="off")
    model.script(Shell("touch made"), Say("Made."))
    assert answer(akumas.call("it"), "Write.") == "Made."
    assert (project.root / "made").exists()

    model.script(agent.edit(project.root / "new", "written"), Shell("touch new"), Say("Tried."))
    assert answer(akumas.call("it", readonly=True), "Write.") == "Tried."
    assert (project.root / "new").exists() != documented(agent)["Unconfined, has a read-only mode"]
