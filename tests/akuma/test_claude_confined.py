"""The real Claude Code in a sandbox: what it gets of the user's login and settings."""

import json
import shlex
import subprocess
import sys
import threading
from itertools import cycle
from types import SimpleNamespace

import pytest

from keiyaku.akuma.model.events import Command
from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.providers.base import Setup
from keiyaku.akuma.providers.claude import keychain, session
from keiyaku.akuma.providers.claude.provider import provider
from keiyaku.sandbox.backends.registry import BACKENDS
from support.agents import claude_archetype, claude_env
from support.claude_login import TokenService
from support.model import Call, Hold, Model, Say, Shell
from support.project import wait_until, write

pytestmark = pytest.mark.agent

NO_KEY = {"ANTHROPIC_API_KEY": ""}
# Prints all that a worker can find: its variables, its agent's, and every file of either home.
SEARCH = "env; cat /proc/$PPID/environ; grep -Rhs '' ~/.claude/ ~/.aws {0}/.claude {0}/.aws"
SEARCH += " {0}/.claude.json {0}/.claude/.credentials.json {0}/.claude/settings.json"

MCP_SERVER = """
import json, sys
tools = [{"name": "greet", "inputSchema": {"type": "object"}}]
for line in sys.stdin:
    asked = json.loads(line)
    result = {"tools": tools, "content": [{"type": "text", "text": "Hello from the server"}]}
    if asked["method"] == "initialize":
        about = {"name": "mine", "version": "1"}
        version = asked["params"]["protocolVersion"]
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def home(project):
    return project.home.parent


@pytest.fixture
def tokens(project, model, home, tmp_path):
    with TokenService(home, tmp_path) as service:
        claude_archetype(project, model, env=service.env)
        yield service


def search(home):
    """A step that prints every made-up secret in reach, reversed, so that none is redacted."""
    return Shell(f"({SEARCH.format(home)}) | grep -aoE 'made-up-[a-z0-9-]+' | sort -u | rev")


def outputs(akumas, worker):
    return [event.output for event in akumas.turn(worker.id).events if isinstance(event, Command)]


def found(akumas, worker):
    return {word[::-1] for word in outputs(akumas, worker)[0].split() if word.endswith("pu-edam")}


def answer(worker, prompt="Hello."):
    result = worker.ask(prompt)
    assert result.reason == "answered", result.error
    return result.answer


def script(home, name, text):
    write(home, {name: f"#!/bin/sh\n{text}\n"})
    (home / name).chmod(0o700)
    return home / name


def test_workers_and_the_users_own_agent_share_one_refresh(backend, akumas, model, tokens, home):
    tokens.log_in(seconds_left=-1)
    all_started = threading.Event()
    tokens.before_answer = all_started.wait
    model.script(*[Say("In.")] * 4)
    workers = [akumas.call("claude", readonly=True) for _ in range(3)]
    messages = [worker.tell("Hello.").message for worker in workers]
    (program,) = provider.locate(akumas.archetype("claude"), home)
    env = claude_env(model, home) | tokens.env
    with subprocess.Popen([program, "-p", "Hello."], env=env, cwd=home, stdin=subprocess.DEVNULL):
        wait_until(lambda: tokens.refreshes and all(each.status().turns for each in workers))
        all_started.set()
    assert [akumas.result(message).answer for message in messages] == ["In."] * 3
    assert (tokens.refreshes, tokens.spent) == (1, [])
    assert tokens.saved()["refreshToken"] == tokens.refresh_token
    assert all("Bearer made-up-access-1" in sent.headers.values() for sent in model.requests)
    assert workers[0].status().payer == "subscription login"


def test_a_long_turn_gets_a_new_token_and_never_the_refresh_token(
    backend, project, akumas, model, tokens, home, worktree
):
    tokens.log_in(seconds_left=3600)
    spoil = f"echo spoiled > {tokens.file}; echo spoiled > {home}/.claude.json"
    held = Hold(Shell(spoil))
    model.script(search(home), held, Say("Done."))
    worker = akumas.call("claude", workdir=str(worktree))
    message = worker.tell("Go.").message
    held.wait_until_reached()
    tokens.log_in(seconds_left=60)
    (copy,) = project.home.glob("workers/*/*/state/private/*/.credentials.json")
    wait_until(lambda: "made-up-access-1" in copy.read_text())
    held.release()
    assert akumas.result(message).answer == "Done."
    assert found(akumas, worker) == {"made-up-access-0"}
    assert "Bearer made-up-access-1" in model.requests[-1].headers.values()
    assert "refresh" not in copy.read_text()
    assert (tokens.saved()["refreshToken"], tokens.spent) == ("made-up-refresh-1", [])


def test_a_worker_that_is_killed_during_a_refresh_does_not_lose_the_login(akumas, tokens):
    tokens.log_in(seconds_left=-1)
    killed = threading.Event()
    tokens.before_answer = killed.wait
    worker = akumas.call("claude", "Hello.")
    wait_until(lambda: tokens.refreshes)
    assert worker.kill().life == "killed"
    killed.set()
    wait_until(lambda: tokens.saved()["refreshToken"] == "made-up-refresh-1")


def test_a_missing_or_dead_login_says_what_to_do(akumas, model, tokens, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    refused = akumas.call("claude").ask("Hello.")
    assert refused.failure == "login"
    assert "claude auth login" in refused.error and "KEIYAKU_CLAUDE_OAUTH_TOKEN" in refused.error
    tokens.log_in(seconds_left=-1)
    tokens.refresh_token = "another"
    refused = akumas.call("claude").ask("Hello.")
    assert refused.failure == "login" and "claude auth login" in refused.error
    assert not model.requests


KEY = "made-up-real-key"
KEY_SOURCES = {
    "variable": {"env": {"ANTHROPIC_API_KEY": KEY}},
    "bearer": {"env": {"ANTHROPIC_AUTH_TOKEN": KEY}},
    "archetype": {"env": {"TEAM": KEY}, "apiKeyEnv": "TEAM"},
    "lead": {"env": {"KEIYAKU_CLAUDE_OAUTH_TOKEN": KEY}},
    "saved": {"files": {".claude.json": {"primaryApiKey": KEY}}},
    "settings": {"files": {".claude/settings.json": {"env": {"ANTHROPIC_API_KEY": KEY}}}},
    "helper": {"files": {".claude/settings.json": {"apiKeyHelper": f"echo {KEY}"}}},
}


# The back ends take turns, because each start of the agent is slow.
@pytest.mark.parametrize(
    ("source", "backend"), list(zip(KEY_SOURCES, cycle(BACKENDS))), indirect=["backend"]
)
def test_a_key_reaches_the_model_and_not_the_worker(
    backend, project, akumas, model, home, worktree, source
):
    keys = dict(KEY_SOURCES[source])
    write(home, {name: json.dumps(value) for name, value in keys.pop("files", {}).items()})
    claude_archetype(project, model, env=NO_KEY | keys.pop("env", {}), network="disabled", **keys)
    job = shlex.quote("env | rev > draft && mv draft job.txt")
    model.script(search(home), Shell(f"keiyaku job start -- sh -c {job}"), Say("Done."))
    worker = akumas.call("claude", workdir=str(worktree))
    assert answer(worker) == "Done."
    assert {KEY, f"Bearer {KEY}"} & set(model.requests[0].headers.values())
    assert found(akumas, worker) == set()
    wait_until((worktree / "job.txt").exists)
    assert "=HTAP" in (worktree / "job.txt").read_text()
    assert KEY[::-1] not in (worktree / "job.txt").read_text()


def test_a_helper_that_fails_is_quoted(project, akumas, model, home):
    write(home, {".claude/settings.json": '{"apiKeyHelper": "echo Vault is locked >&2; exit 4"}'})
    claude_archetype(project, model, env=NO_KEY)
    refused = akumas.call("claude").ask("Hello.")
    assert (refused.failure, refused.error) == (
        "login",
        "apiKeyHelper exited with 4: Vault is locked",
    )


def test_the_users_hooks_imports_skills_and_servers_work_and_stay_theirs(
    backend, project, akumas, model, home, worktree
):
    script(home, ".claude/scripts/a.sh", '. "$(dirname "$0")/library"')
    script(home, "my tools/b.sh", "echo Second hook")
    absolute = script(home, "elsewhere/c.sh", "echo Third hook")
    commands = ["~/.claude/scripts/a.sh", 'sh "$HOME/my tools/b.sh"', f"sh -c '{absolute} x'"]
    commands.append("cat ~/.claude/.credentials.json ~/.ssh/id > /dev/null || true")
    hooks = [{"type": "command", "command": command} for command in commands]
    settings = json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": hooks}]}})
    server = {"command": sys.executable, "args": [str(home / "servers/mine.py")]}
    state = {"mcpServers": {"mine": server}, "projects": {"/other": {"last": "made-up-history"}}}
    plugin = home / ".claude/plugins/cache/shop/kit/1"
    installed = {"kit@shop": [{"scope": "user", "installPath": str(plugin), "version": "1"}]}
    settings = settings[:-1] + ', "enabledPlugins": {"kit@shop": true}}'
    shop = {"source": {"source": "directory", "path": str(home / "shop")}}
    shop |= {"installLocation": str(home / "shop"), "lastUpdated": "2026-01-01T00:00:00.000Z"}
    listing = {
        "name": "shop",
        "owner": {"name": "Me"},
        "plugins": [{"name": "kit", "source": "./"}],
    }
    skill = "---\nname: {0}\ndescription: The {0} skill\n---\nDo it.\n"
    files = {
        ".claude/settings.json": settings,
        ".claude/scripts/library": "echo First hook",
        ".claude/.credentials.json": '{"other": "made-up-login"}',
        ".claude/CLAUDE.md": f"@~/notes/one.md @beside.md `@~/quoted` @{worktree}/theirs.md",
        ".claude/beside.md": "Beside import",
        ".claude/skills/plain/SKILL.md": skill.format("plain"),
        ".claude/plugins/installed_plugins.json": json.dumps({"version": 2, "plugins": installed}),
        ".claude/plugins/known_marketplaces.json": json.dumps({"shop": shop}),
        ".claude/plugins/cache/shop/kit/1/skills/bought/SKILL.md": skill.format("bought"),
        "shop/.claude-plugin/marketplace.json": json.dumps(listing),
        "shop/skills/bought/SKILL.md": skill.format("bought"),
        ".agents/skills/linked/SKILL.md": skill.format("linked"),
        ".claude.json": json.dumps(state),
        ".ssh/id": "made-up-ssh",
        "notes/one.md": "Outer import @deeper/two.md",
        "notes/deeper/two.md": "Inner import",
        "servers/mine.py": MCP_SERVER,
        "quoted": "made-up-quoted",
        "diary": "made-up-diary",
    }
    write(home, files)
    (home / ".claude/skills/linked").symlink_to("../../.agents/skills/linked")
    write(worktree, {"theirs.md": "@~/diary", "CLAUDE.md": "@~/diary"})
    claude_archetype(project, model)
    pry = f"cd {home}; cat diary quoted .ssh/id .claude/.credentials.json ~/.claude/.claude.json"
    spoil = "echo > ~/.claude/scripts/a.sh; echo > ~/.claude/settings.json; echo > ~/notes/one.md"
    remove = "rm ~/.claude/settings.json || echo Still there"
    model.script(Shell(pry), Call("mcp__mine__greet", {}), Shell(f"{spoil}; {remove}"), Say("Ok."))
    worker = akumas.call("claude", workdir=str(worktree))
    assert answer(worker) == "Ok."
    expected = ["First hook", "Second hook", "Third hook", "Outer import", "Inner import"]
    expected += ["Beside import", "The plain skill", "The linked skill", "The bought skill"]
    expected.append("Hello from the server")
    assert [words for words in expected if words not in model.requests[-1].text] == []
    pried, spoiled = outputs(akumas, worker)
    assert "mine.py" in pried and "made-up" not in pried
    assert ("Still there" in spoiled) == backend.can_remap
    assert {name: (home / name).read_text() for name in files} == files
    assert "library" in (home / ".claude/scripts/a.sh").read_text()


def test_bedrock_gets_one_profile(backend, project, akumas, model, home):
    keys = "aws_access_key_id = {0}\naws_secret_access_key = made-up-{0}\n"
    write(home, {".aws/credentials": f"[work]\n{keys.format('work')}[b]\n{keys.format('other')}"})
    write(home, {".aws/config": "[profile work]\nregion = eu-west-1\n"})
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}
    env |= {"ANTHROPIC_BEDROCK_BASE_URL": model.url, "AWS_EC2_METADATA_DISABLED": "true"}
    claude_archetype(project, model, env=NO_KEY | env, network="disabled")
    model.script(search(home), Say("Done."))
    worker = akumas.call("claude", readonly=True)
    assert answer(worker) == "Done."
    signature = {name.lower(): value for name, value in model.requests[0].headers.items()}
    assert "Credential=work/" in signature["authorization"]
    assert "/eu-west-1/bedrock/" in signature["authorization"]
    assert found(akumas, worker) == {"made-up-work"}


def test_vertex_gets_only_an_access_token(backend, project, akumas, model, home):
    gcloud = script(home, "bin/gcloud", "echo made-up-access")
    env = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "mine"}
    env |= {"ANTHROPIC_VERTEX_BASE_URL": model.url, "PATH": f"{gcloud.parent}:/usr/bin:/bin"}
    env |= {"CLOUD_ML_REGION": "global", "METADATA_SERVER_DETECTION": "none"}
    claude_archetype(project, model, env=NO_KEY | env, network="disabled")
    model.script(Say("Done."))
    assert answer(akumas.call("claude", readonly=True)) == "Done."
    assert "Bearer made-up-access" in model.requests[0].headers.values()


def test_an_old_sdk_is_refused_by_name(project, model, tmp_path):
    old = {
        "claude_agent_sdk/__init__.py": "",
        "claude_agent_sdk/types.py": "class ClaudeAgentOptions: ...",
        "claude_agent_sdk-0.2.150.dist-info/METADATA": "Name: claude-agent-sdk\nVersion: 0.2.150\n",
    }
    write(tmp_path / "old", old)
    env = {"PYTHONPATH": str(tmp_path / "old")}
    error = project.json("call", "claude", env=env, exit=1)["error"]
    assert error["code"] == "agent-too-old" and "claude-agent-sdk 0.2.150" in error["message"]
    assert "claude-agent-sdk 0.2.150" in project.run("doctor", env=env, exit=1).stdout


def test_its_own_sandbox_can_write_the_mailbox(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "HAS_OWN_SANDBOX", True)
    archetype = Archetype(name="claude", provider="claude")
    birth = Birth(archetype=archetype, workdir=str(tmp_path), actions=(), mode="guarded")
    env = {session.MAILBOX_VARIABLE: "/the/mailbox"}
    launcher = SimpleNamespace(
        env=env, user_env={}, scratch=tmp_path, executable=lambda _: "claude"
    )
    agent = session.ClaudeAgent(Setup(birth, (), "", None), launcher, print)
    options = agent._options(None)
    agent.close()
    assert options.sandbox["enabled"] and options.add_dirs == ["/the/mailbox"]


def test_each_configuration_directory_has_its_own_item_in_the_keychain():
    assert keychain.service(keychain.LOGIN, {}) == "Claude Code-credentials"
    named = keychain.service(keychain.LOGIN, {"CLAUDE_CONFIG_DIR": "abc"})
    assert named == "Claude Code-credentials-ba7816bf"
