"""What is particular to OpenCode. test_conformance.py has the rest."""

import json
import time

import pytest

from keiyaku.akuma.model.events import Command
from support.agents_npm import OPENCODE, SEARCH, opencode_env
from support.model import Call, Fail, Hold, Model, Say, Shell
from support.project import wait_until, write

pytestmark = pytest.mark.agent


def test_a_saved_login_pays_and_its_port_is_locked(project, akumas, monkeypatch):
    home = project.home.parent
    login = home / ".local/share/opencode/auth.json"
    write(home, {login: json.dumps({"scripted": {"type": "api", "key": "saved-key"}})})
    project.commit({".opencode/command/hello.md": "Say hello."})  # read-only to the worker
    (home / ".opencode/bin").mkdir(parents=True)  # as its installer leaves it
    for name in "SCRIPTED_API_KEY", "OPENAI_API_KEY":
        monkeypatch.setenv(name, "metered-key")
    large = "word " * 2_000_000
    port = r"$(tr '\0' '\n' </proc/$OPENCODE_PID/cmdline | tail -1)"
    knock = "import sys, urllib.request as web; web.urlopen(sys.argv[1])"
    probe = f"python -c '{knock}' http://127.0.0.1:{port}/session; "
    probe += SEARCH.format(f"{login} ~/.local/share/opencode/auth.json")
    with Model(Shell(probe), Say("Done."), Say(large)) as model:
        env = opencode_env(model, home, key=None)
        del env["SCRIPTED_API_KEY"]
        project.archetype(
            "it", "Be brief.", provider="opencode", env=env, systemPromptMode="replace"
        )
        worker = akumas.call("it")
        assert worker.ask("Go.").answer == "Done."
        output = model.requests[1].body["messages"][-1]["content"]
        assert worker.ask("long " * 200_000).answer == large
    assert model.requests[0].headers["Authorization"] == "Bearer saved-key"
    assert (
        "Be brief." in model.requests[0].text and "You are opencode" not in model.requests[0].text
    )
    assert "HTTP Error 401" in output and "metered-key" not in output and "saved-key" not in output
    assert worker.idle().payer == "saved API key (scripted)"
    assert project.git("status", "--short") == ""


LOGIN_PLUGIN = """
const loader = async (saved) => ({
  apiKey: "unused",
  fetch: async (url, request) => {
    const headers = new Headers(request.headers);
    headers.set("authorization", `Bearer ${(await saved()).access}`);
    return fetch(url, {...request, headers});
  },
});
export const Login = async () => ({auth: {provider: "scripted", methods: [], loader}});
"""


@pytest.mark.usefixtures("backend")
def test_the_users_settings_and_the_short_lived_part_of_a_login_work_inside(project, akumas):
    home = project.home.parent
    login = home / ".local/share/opencode/auth.json"

    def log_in(access, seconds_left):
        entry = {"type": "oauth", "access": access, "refresh": "refresh-secret"}
        entry["expires"] = int(time.time() + seconds_left) * 1000
        other = {"type": "api", "key": "other-secret"}
        write(home, {login: json.dumps({"scripted": entry, "other": other})})

    copy = "~/.local/share/opencode/auth.json"
    held = Hold(Shell(f"{SEARCH.format(f'{login} {copy} {home}/notes/diary.md')}; echo >{login}"))
    with Model(held, Say("Done.")) as model:
        env = opencode_env(model, home, key=None)
        env["npm_config_offline"] = "true"  # Before it loads a plugin, it runs an install.
        config = json.loads((home / OPENCODE.settings).read_text())
        config["instructions"] = ["~/notes/rules-*.md"]
        config["agent"] = {"build": {"prompt": "{file:../../notes/prompt.txt}"}}
        config["plugin"] = [f"file://{home}/plugins/login.js"]
        files = {
            OPENCODE.settings: json.dumps(config),
            "notes/rules-1.md": "Speak softly.",
            "notes/prompt.txt": "You are a sailor.",
            "notes/diary.md": "Dear diary.",
            "plugins/login.js": LOGIN_PLUGIN,
            ".agents/skills/knots/SKILL.md": "---\nname: knots\ndescription: A bowline.\n---\n",
        }
        write(home, files)
        project.commit({"opencode.json": json.dumps({"instructions": ["~/notes/diary.md"]})})
        project.archetype("it", provider="opencode", env=env, network="disabled")
        worker = akumas.call("it", readonly=True)
        log_in("stale", -60)
        refused = worker.ask("Go.")
        assert refused.failure == "login" and "opencode auth login" in refused.error

        log_in("first", 3600)
        message = worker.tell("Again.").message
        held.wait_until_reached()
        log_in("second", 3600)
        saved = login.read_text()
        (own,) = project.home.glob("workers/*/*/state/private/share-opencode/auth.json")
        wait_until(lambda: "second" in own.read_text())
        held.release()
        assert akumas.result(message).answer == "Done."
    assert "Bearer first" in model.requests[0].headers.values()
    assert "Bearer second" in model.requests[1].headers.values()
    seen = model.requests[1].text
    for words in "Speak softly.", "You are a sailor.", "A bowline.", '"access": "second"':
        assert words in seen
    for words in "refresh-secret", "other-secret", "Dear diary.":
        assert words not in seen
    assert login.read_text() == saved


def test_a_subagent_asks_too_and_its_work_is_recorded(project, akumas):
    project.user_settings(sandbox="ask")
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
