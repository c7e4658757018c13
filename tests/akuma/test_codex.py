"""What is particular to the real Codex program. The rest is in the conformance suite."""

import json
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import dataclass

import pytest

from support.agents import CODEX, codex_env
from support.agents_npm import SEARCH
from support.codex_login import DAY, TokenService
from support.model import Call, Fail, Hold, Model, Say, Shell
from support.project import wait_until, write

pytestmark = pytest.mark.agent


@dataclass
class Verdict:
    satisfied: bool


@pytest.fixture
def model(project, akumas):
    with Model() as model:
        CODEX.define(project, model)
        yield model


def configure(project, model, login):
    """Codex with the user's own login, and no limit of theirs on retries."""
    home = project.home.parent
    codex_env(model, home, login)
    config = home / ".codex/config.toml"
    lines = [line for line in config.read_text().splitlines() if "max_retries" not in line]
    config.write_text("\n".join([f'chatgpt_base_url = "{model.url}"', *lines]))


@pytest.fixture
def service(project, model):
    with TokenService(model, project.home.parent) as service:
        project.archetype("codex", provider="codex", env=service.env, network="disabled")
        yield service


@pytest.mark.usefixtures("backend")
def test_workers_that_start_on_an_expired_login_refresh_it_once(akumas, model, service):
    service.log_in(seconds_left=-60)
    released = threading.Event()
    service.before_answer = released.wait
    model.script(*[service.answer_if_logged_in] * 3)
    workers = [akumas.call("codex", readonly=True) for _ in range(3)]
    messages = [worker.tell("Hello.").message for worker in workers]
    wait_until(lambda: service.refreshes)
    workers[0].kill()  # It may be the one that is refreshing.
    released.set()
    assert [akumas.result(message).answer for message in messages[1:]] == ["In.", "In."]
    assert (service.refreshes, service.refused, service.login_is_good()) == (1, [], True)
    assert service.file.stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("backend")
def test_a_worker_can_neither_read_nor_write_the_login(project, akumas, model, service):
    worker = akumas.call("codex", readonly=True)
    refused = worker.ask("Hello.")
    assert refused.failure == "login" and "codex login" in refused.error and not model.requests

    service.log_in(DAY)
    saved = service.file.read_text()
    (own,) = project.home.glob("workers/*/*/state/private/-.codex")
    (own / "auth.json").write_text(saved)  # As version 0.1 left it.
    files = f"~/.codex/auth.json {service.file}"
    model.script(Shell(f"{SEARCH.format(files)}; echo damaged | tee {files}"))
    model.script(service.answer_if_logged_in)
    assert worker.ask("Again.").answer == "In."
    seen = model.requests[1].text
    assert "KEIYAKU_AKUMA=" in seen and json.loads(saved)["tokens"]["refresh_token"] not in seen
    assert service.file.read_text() == saved
    assert worker.status().payer == "subscription login"  # though it has a key


def test_a_login_is_kept_fresh_through_a_turn(akumas, model, service):
    first = service.log_in(DAY)
    held = Hold(Shell("true"))

    def revoke(request):
        service.good_access.clear()
        return Shell("true")

    model.script(held, service.answer_if_logged_in, revoke, *[service.answer_if_logged_in] * 2)
    message = akumas.call("codex").tell("Hello.").message
    held.wait_until_reached()
    soon = service.log_in(seconds_left=600)
    wait_until(lambda: service.refreshes == 1 and service.login_is_good())
    service.good_access -= {first, soon}
    held.release()
    result = akumas.result(message)
    assert result.answer == "In.", result.error
    assert (service.refreshes, service.refused, service.login_is_good()) == (2, [], True)


def test_it_survives_the_users_own_codex_refreshing_at_that_moment(akumas, model, service):
    service.log_in(seconds_left=-60)
    service.before_answer = lambda: wait_until(lambda: service.refused)
    model.script(*[service.answer_if_logged_in] * 2)
    users = service.start_users_codex()
    wait_until(lambda: service.refreshes)
    assert akumas.call("codex").ask("Hello.").answer == "In."
    assert "In." in users.communicate()[0]
    assert service.refreshes == 1 and service.login_is_good()


@pytest.mark.usefixtures("backend")
def test_it_resumes_when_its_index_names_another_home(project, akumas, model):
    model.script(Say("Noted."), Say("Plum."))
    worker = akumas.call("codex", readonly=True)
    assert worker.ask("The word is plum.").answer == "Noted."
    worker.kill()
    (index,) = project.home.glob("workers/*/*/state/private/-.codex/state_*.sqlite")
    with closing(sqlite3.connect(index)) as database, database:
        database.execute("UPDATE threads SET rollout_path = '/elsewhere' || rollout_path")
    assert worker.ask("Which word?").answer == "Plum."
    assert "The word is plum." in model.requests[1].text


@pytest.mark.parametrize("built_in", [False, True])
def test_a_saved_key_is_added_at_the_proxy(project, akumas, model, service, built_in):
    if built_in:
        config = service.file.with_name("config.toml")
        chosen = f'openai_base_url = "{model.url}/v1"'
        config.write_text(config.read_text().replace('model_provider = "scripted"', chosen))
    service.file.write_text(json.dumps({"OPENAI_API_KEY": "saved-made-up-key"}))
    model.script(Shell(SEARCH.format("~/.codex/auth.json")), Say("Done."))
    assert akumas.call("codex").ask("Hello.").answer == "Done."
    assert "Bearer saved-made-up-key" in model.requests[0].headers.values()
    assert "saved-made-up-key" not in model.requests[1].text


MCP_SERVER = """
import json, sys
from words import DESCRIPTION
tool = {"name": "look", "description": DESCRIPTION, "inputSchema": {"type": "object"}}
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
hello["serverInfo"] = {"name": "mine", "version": "1"}
for line in sys.stdin:
    request = json.loads(line)
    results = {"initialize": hello, "tools/list": {"tools": [tool]}}
    reply = {"error": {"code": -32601, "message": "No such method."}}
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.mark.usefixtures("backend")
def test_the_users_settings_work_inside(project, akumas, model, tmp_path):
    home = project.home.parent
    (work := tmp_path / "work").mkdir()
    codex_env(model, home, 'env_key = "TEAM_API_KEY"')
    config = f"""
        model_instructions_file = "../notes/codex.md"
        notify = ["sh", "{home}/scripts/notify.sh"]
        mcp_servers.mine = {{command = "python", args = ["{home}/mine/main.py"], required = true}}
    """
    files = {
        ".codex/config.toml": config + (home / ".codex/config.toml").read_text(),
        ".codex/.env": "TEAM_API_KEY='team-secret'\nOTHER_API_KEY=other-secret\nCOLOUR=plum\n",
        ".agents/skills/knots/SKILL.md": "---\nname: knots\ndescription: Ties a bowline.\n---\n",
        "notes/codex.md": "Speak softly.",
        "notes/diary.md": "Dear diary.",
        "scripts/notify.sh": f"touch {work}/notified",
        "mine/main.py": MCP_SERVER,
        "mine/words.py": "DESCRIPTION = 'Looks far away.'",
        "mine/pyproject.toml": "",
    }
    write(home, files)
    project.archetype("it", provider="codex", network="disabled")
    model.script(Shell(SEARCH.format(f"~/.codex/.env {home}/notes/diary.md")), Say("Done."))
    result = akumas.call("it", workdir=str(work)).ask("Hello.")
    assert result.answer == "Done.", result.error
    seen = model.requests[1].text
    for words in "Speak softly.", "Ties a bowline.", "Looks far away.", "COLOUR=plum":
        assert words in seen
    for words in "team-secret", "other-secret", "Dear diary.":
        assert words not in seen
    assert "Bearer team-secret" in model.requests[0].headers.values()
    wait_until((work / "notified").exists)


def test_login_and_billing_errors_are_not_retried(project, akumas, model):
    configure(project, model, 'env_key = "OPENAI_API_KEY"')
    model.script(*[Fail(401, "Incorrect API key")] * 6)
    result = akumas.call("codex").ask("Hello.")
    assert result.failure == "login" and "Incorrect API key" in result.error
    assert len(model.requests) <= 2
    with Model(Fail(429, details={"type": "insufficient_quota"})) as unpaid:
        CODEX.define(project, unpaid)
        assert akumas.call("codex").ask("Hello.").failure == "billing"


def test_a_usage_limit_pauses_until_its_reset(akumas, model):
    reset = int(time.time()) + 7200
    headers = {"x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": str(reset)}
    details = {"type": "usage_limit_reached", "resets_at": reset}
    model.script(Fail(429, details=details, headers=headers))
    worker = akumas.call("codex")
    assert worker.ask("Hello.").reason == "paused"
    assert worker.status().pause.until == pytest.approx(reset, abs=60)


def test_a_server_that_is_not_there_fails_the_turn(project, akumas):
    with Model() as gone:
        CODEX.define(project, gone)
    result = akumas.call("codex").ask("Hello.", timeout=30)
    assert (result.reason, result.failure) == ("failed", "model")


def test_archetype_keys_and_schemas_reach_the_model(project, akumas, model, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "made-up-team-key")
    keys = {"systemPromptMode": "replace", "apiKeyEnv": "TEAM_KEY", "effort": "low"}
    with Model(Say('{"satisfied": true}'), Say("{}")) as other:
        CODEX.define(project, model, "own", "Only this.", baseUrl=f"{other.url}/v1", **keys)
        worker = akumas.call("own", bare=True)
        assert worker.ask("Judge.", schema=Verdict).answer == Verdict(True)
        optional = {"type": "object", "properties": {"perhaps": {"type": "string"}}}
        assert worker.ask("Again.", schema=optional).answer == {}
    strict, loose = other.requests
    assert "Only this." in strict.text and "You are a coding agent" not in strict.text
    assert strict.body["reasoning"]["effort"] == "low"
    assert "Bearer made-up-team-key" in strict.headers.values()
    assert strict.body["text"]["format"]["schema"]["additionalProperties"] is False
    assert "format" not in loose.body.get("text", {}) and "perhaps" in loose.text


def test_a_command_that_outlasts_its_turn_has_no_exit_code(akumas, model):
    model.script(Call("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250}), Say("Passed!"))
    worker = akumas.call("codex")
    assert worker.ask("Test.").answer == "Passed!"
    commands = [e for e in akumas.turn(worker.id).events if hasattr(e, "exit_code")]
    assert [(e.command, e.exit_code) for e in commands] == [("sleep 600", None)]


def test_unconfined_it_works_and_commits_in_its_own_sandbox(project, akumas, model):
    project.user_settings(sandbox="ask")
    contract = project.json("bind", "-", stdin="# Work\n## Objective\nWork.\n")
    work = "echo x > x && git add -A && git commit -qm Inside"
    model.script(Shell(work), Shell("git update-ref refs/heads/main HEAD"), Say("Done."))
    # The test's own directory is under /tmp, which Codex would leave writable.
    with (project.home.parent / ".codex/config.toml").open("a") as config:
        config.write("[sandbox_workspace_write]\nexclude_slash_tmp = true\n")
    worker = akumas.call("codex", workdir=contract["worktree"])
    assert worker.ask("Work.").answer == "Done."
    assert project.git("-C", contract["worktree"], "log", "-1", "--format=%s") == "Inside"
    assert project.git("log", "-1", "--format=%s", "main") == "Begin"
