"""What is particular to OpenCode. test_conformance.py has the rest."""

import json
import time
from http.client import HTTPConnection

import pytest

from keiyaku.akuma.model.events import Command
from support.agents_npm import OPENCODE, opencode_env
from support.model import Call, Fail, Hold, Model, Say, Shell
from support.project import write

pytestmark = pytest.mark.agent


def test_a_saved_login_pays_and_its_port_is_locked(project, akumas, monkeypatch):
    home = project.home.parent
    login = home / ".local/share/opencode/auth.json"
    write(home, {login: json.dumps({"scripted": {"type": "api", "key": "saved-key"}})})
    project.commit({".opencode/command/hello.md": "Say hello."})  # read-only to the worker
    (home / ".opencode/bin").mkdir(parents=True)  # as its installer leaves it
    for name in "SCRIPTED_API_KEY", "OPENAI_API_KEY":
        monkeypatch.setenv(name, "metered-key")
    held, large = Hold(Say("Done.")), "word " * 2_000_000
    probe = rf"tr '\0' '\n' </proc/$OPENCODE_PID/cmdline | tail -1; env; echo >>{login}"
    with Model(Shell(probe), held, Say(large)) as model:
        env = opencode_env(model, home, key=None)
        del env["SCRIPTED_API_KEY"]
        project.archetype(
            "it", "Be brief.", provider="opencode", env=env, systemPromptMode="replace"
        )
        worker = akumas.call("it", "Go.")
        held.wait_until_reached()
        output = model.requests[1].body["messages"][-1]["content"]
        connection = HTTPConnection("127.0.0.1", int(output.split()[0]))
        connection.request("GET", "/session")
        assert connection.getresponse().status == 401
        connection.close()
        held.release()
        assert worker.ask("long " * 200_000).answer == large
    assert model.requests[0].headers["Authorization"] == "Bearer saved-key"
    assert (
        "Be brief." in model.requests[0].text and "You are opencode" not in model.requests[0].text
    )
    assert "metered-key" not in output and login.read_text().endswith("\n")
    assert worker.idle().payer == "saved API key (scripted)"
    assert project.git("status", "--short") == ""


def test_a_subagent_asks_too_and_its_work_is_recorded(project, akumas, monkeypatch):
    monkeypatch.setenv("KEIYAKU_BWRAP", "/nonexistent")
    task = Call("task", {"description": "Help", "prompt": "Run it.", "subagent_type": "general"})
    with Model(task, Shell("echo ran"), Say("Ran."), Say("Done.")) as model:
        worker = akumas.call(OPENCODE.define(project, model), "Go.")
        assert worker.idle().life == "paused"
        project.run("approve", worker.id)
        assert "echo ran" in worker.idle().pause.words
        project.run("approve", worker.id)
        assert worker.idle().input_tokens == 400
    assert Command("echo ran", 0, "ran\n") in akumas.turn(worker.id).events


def test_an_empty_account_is_not_retried_and_a_limit_pauses(project, akumas):
    empty = Fail(429, "You exceeded your current quota, please check your plan and billing details")
    limit = Fail(429, "Slow down.", headers={"retry-after": "3600"})
    with Model(empty, limit) as model:
        worker = akumas.call(OPENCODE.define(project, model))
        assert worker.ask("Go.").failure == "billing"
        pause = worker.ask("Again.").pause
    assert (pause.kind, pause.until) == ("usage-limit", pytest.approx(time.time() + 3600, abs=120))
