"""Real agent programs, each in a fresh home and pointed at a scripted model."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support.model import Call, Say, Shell
from support.project import write


@dataclass(frozen=True)
class Agent:
    """How to drive one agent. What it can do is for its provider's `capabilities` to say."""

    name: str  # that of its provider too
    configure: Callable  # (model, home) -> its variables, having written any files that it needs
    edit: Callable  # (absolute path, text) -> the step that creates a file with its own tool
    settings: str  # a file of the user's settings, relative to the home
    transcripts: str  # the directory of the user's conversations, likewise
    answer: Callable = Say  # (JSON text) -> the step that answers a prompt with a schema
    risky: Callable = Shell  # (command) -> the step that runs it so that, unconfined, it asks
    model: str | None = None  # for the archetype

    def define(self, project, model, name=None, body="", **keys):
        """Define the user's archetype `name` as this agent on `model`."""
        env = self.configure(model, project.home.parent) | keys.pop("env", {})
        keys = ({"model": self.model} if self.model else {}) | keys
        keys = {"baseUrl": f"{model.url}/v1"} | keys if self.name == "api" else keys
        project.archetype(name or self.name, body, provider=self.name, env=env, **keys)
        return name or self.name


def claude_env(model, home):
    Path(home).mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "made-up-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
    }


CODEX_CONFIG = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
{login}
"""


def codex_env(model, home, login='env_key = "OPENAI_API_KEY"'):
    write(home, {".codex/config.toml": CODEX_CONFIG.format(url=model.url, login=login)})
    return {"HOME": str(home), "OPENAI_API_KEY": "made-up-key"}


def _patch(path, text):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    return Shell(f"apply_patch <<'EOF'\n{patch}\nEOF")


def _escalated(command):
    arguments = {"sandbox_permissions": "require_escalated", "justification": "Scripted."}
    return Call("exec_command", {"cmd": command, "login": False, **arguments})


CLAUDE = Agent(
    "claude",
    claude_env,
    edit=lambda path, text: Call("Write", {"file_path": str(path), "content": text}),
    settings=".claude/settings.json",
    transcripts=".claude/projects",
    answer=lambda text: Call("StructuredOutput", json.loads(text)),
)
CODEX = Agent(
    "codex",
    codex_env,
    edit=_patch,
    risky=_escalated,
    settings=".codex/config.toml",
    transcripts=".codex/sessions",
)
claude_archetype = CLAUDE.define


API = Agent(
    "api",
    lambda model, home: {},
    edit=lambda path, text: Call("edit", {"path": str(path), "new": text}),
    settings=".codex/config.toml",  # It has no files of its own, so these are another agent's.
    transcripts=".codex/sessions",
    model="scripted",
)
