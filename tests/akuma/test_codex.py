"""What is particular to the real Codex program. The rest is in the conformance suite."""

import base64
import json
import time
from dataclasses import dataclass

import pytest

from support.agents import CODEX, codex_env
from support.model import Call, Fail, Model, Say, Shell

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


def token(expires):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}
    claims = {"exp": int(expires), "https://api.openai.com/auth": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


def test_a_login_works_confined_and_its_refresh_reaches_the_users_file(project, akumas, model):
    CODEX.define(project, model, env={"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{model.url}/token"})
    configure(project, model, "requires_openai_auth = true")
    worker = akumas.call("codex")
    refused = worker.ask("Hello.")
    assert refused.failure == "login" and "codex login" in refused.error and not model.requests

    stale, fresh = token(1), token(time.time() + 86400)
    tokens = {"id_token": stale, "access_token": stale, "refresh_token": "old"}
    login = {"tokens": tokens | {"account_id": "made-up"}, "last_refresh": "2020-01-01T00:00:00Z"}
    (real := project.home.parent / ".codex/auth.json").write_text(json.dumps(login))
    real.chmod(0o600)
    model.routes["/token"] = lambda _: {"access_token": fresh, "refresh_token": "new"}
    account = {"id": "made-up", "workspace_backend_origin": "NO_CONSTRAINT"}
    account["account_routing_override"] = "NO_CONSTRAINT"
    model.routes["/api/codex/accounts/check"] = lambda _: {"accounts": [account]}
    model.script(Say("In."))
    result = worker.ask("Hello.")
    assert result.answer == "In.", result.error
    assert f"Bearer {fresh}" in model.requests[0].headers.values()
    worker.idle()
    assert json.loads(real.read_text())["tokens"]["refresh_token"] == "new"
    assert real.stat().st_mode & 0o777 == 0o600

    saved = real.read_text()
    model.script(Shell("echo damaged > ~/.codex/auth.json"), Say("Done."))
    assert worker.ask("Again.").answer == "Done."
    worker.idle()
    assert real.read_text() == saved
    assert akumas.call("codex").status().payer == "subscription login"  # though it has a key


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


def test_unconfined_it_works_and_commits_in_its_own_sandbox(project, akumas, model, monkeypatch):
    monkeypatch.setenv("KEIYAKU_BWRAP", "/nonexistent")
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
