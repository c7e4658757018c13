"""What is particular to `acp`, with OpenCode as a plain ACP agent, and what stdio agents share."""

import os
from queue import SimpleQueue
from subprocess import PIPE, Popen

import pytest

from keiyaku.akuma.model.events import Command
from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.providers import classify_failure, registry, stdio_agent
from keiyaku.akuma.providers.base import Prompt, Setup
from support.agents_npm import opencode_env
from support.model import Hold, Model, Say, Shell


@pytest.mark.agent
def test_any_agent_asks_resumes_and_takes_a_message_after_its_turn(project, akumas):
    project.user_settings(sandbox="ask")
    held, large = Hold(Say("First.")), "word " * 2_000_000
    with Model(Shell("echo ran; exit 3"), held, Say("Second."), Say(large)) as model:
        env = opencode_env(model, project.home.parent) | {"OPENCODE_PERMISSION": '{"bash": "ask"}'}
        project.archetype(
            "it", "Mind the gap.", provider="acp", command=["opencode", "acp"], env=env
        )
        worker = akumas.call("it", "One.")
        assert worker.idle().pause.kind == "permission"
        project.run("approve", worker.id)
        held.wait_until_reached()
        told = worker.tell("Two.")
        held.release()
        assert akumas.result(told.message).answer == "Second."
        assert [turn.ending for turn in worker.history().rows] == ["answered", "answered"]
        assert Command("echo ran; exit 3", 3, "ran\n") in akumas.turn(worker.id, 1).events
        project.run("fork", worker.id, "--at", "turn/1", exit=1)

        worker.idle()
        assert worker.ask("Three.").answer == large
        assert model.requests[-1].text.count("Mind the gap.") == 1


@pytest.mark.parametrize("name", ["acp", "opencode", "pi"])
def test_an_agent_that_never_speaks_fails_with_its_words(name, tmp_path, monkeypatch):
    class Launcher:
        env = user_env = os.environ
        scratch = state = tmp_path
        port = 0

        def spawn(self, argv, env=None):
            process = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)
            process.stdout.readline()  # so that its words are out before the wait can end
            return process

    monkeypatch.setattr(stdio_agent, "START_SECONDS", 0.1)
    monkeypatch.setattr(stdio_agent, "LAST_WORDS_SECONDS", 30)
    archetype = Archetype(name=name, provider=name)
    birth = Birth(archetype=archetype, workdir=str(tmp_path), actions=(), mode="open")
    mute = ("sh", "-c", "echo 'Accept the terms?' >&2; echo; exec cat 3>&1 >/dev/null 2>&1")
    events = SimpleQueue()
    agent = registry.find(name).open(Setup(birth, mute, "", None), Launcher(), events.put)
    agent.send(Prompt("1", "Hello."))
    outcome = events.get()
    agent.close()
    assert outcome.failure == "start"
    assert "no answer" in outcome.text and "Accept the terms?" in outcome.text


@pytest.mark.parametrize(
    ("words", "kind", "wait"),
    [
        ('429 {"code": "insufficient_quota"}', "billing", None),
        ("400 Your credit balance is too low", "billing", None),
        ("No API key found for anthropic.", "login", None),
        ("401: who are you?", "login", None),
        ("You have hit your usage limit. Try again in ~37 min.", "usage-limit", 2220),
        ("429 It will reset in 1 day 2 hours.", "usage-limit", 93600),
        ("Rate limit reached. Please try again in 1m30.5s.", "usage-limit", 90.5),
        ("Server requested 3600s retry delay (max: 60s).", "usage-limit", 3600),
        ("400 The prompt has 401 images", "model", None),
    ],
)
def test_a_failure_is_told_by_its_words(words, kind, wait):
    assert (classify_failure.kind(words), classify_failure.wait(words)) == (kind, wait)
