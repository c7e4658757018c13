"""Claude Code, through claude-agent-sdk."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, which
from keiyaku.akuma.records import Archetype
from keiyaku.errors import Refused

SETTINGS = (
    *("settings.json", "settings.local.json", "CLAUDE.md", ".claude.json"),
    *("agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills"),
)
# The variable that selects each cloud, the cloud's name, and the variables that hold its keys.
CLOUDS = (
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", "AWS_*"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", "GOOGLE_APPLICATION_CREDENTIALS"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "AZURE_*"),
)


class ClaudeProvider:
    capabilities = Capabilities(
        steer=True,
        fork=True,
        native_schema=True,
        reports_cost=True,
        readonly=True,
        asks=True,
        reports_tokens=True,
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        sdk = find_spec("claude_agent_sdk")
        if sdk is None or sdk.origin is None:
            message = "the claude provider needs claude-agent-sdk, which is not installed"
            raise Refused("agent-missing", message, "pip install 'keiyaku[claude]'")
        if archetype.command:
            return find_command(archetype, workdir)
        bundled = Path(sdk.origin).parent / "_bundled" / "claude"
        if program := str(bundled) if bundled.is_file() else which("claude", archetype):
            return (program,)
        hint = "npm install -g @anthropic-ai/claude-code"
        raise Refused("agent-missing", "Claude Code is not installed", hint)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        home, env = _home(env), {**env, **_settings(env).get("env", {})}
        clouds = (keys for switch, _, keys in CLOUDS if _is_on(env, switch))
        return Footprint(
            variables=("ANTHROPIC_*", "CLAUDE_*", *clouds),
            private=(home,),
            readonly=(*(home / name for name in SETTINGS), _state_file(env)),
            # It saves by rename, and writes in place when that fails on a mount point.
            shared=(home / ".credentials.json",),
            in_project=(".claude", ".mcp.json"),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        """In the order in which Claude Code chooses."""
        settings = _settings(env)
        env = {**env, **settings.get("env", {})}
        if cloud := next((name for switch, name, _ in CLOUDS if _is_on(env, switch)), None):
            return cloud
        for name in archetype.api_key_env, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY":
            if name and env.get(name):
                return f"API key in ${name}"
        if settings.get("apiKeyHelper"):
            return "API key from apiKeyHelper"
        if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
            return "subscription token in $CLAUDE_CODE_OAUTH_TOKEN"
        if _read(_home(env) / ".credentials.json").get("claudeAiOauth"):
            return "subscription login"
        if _read(_state_file(env)).get("primaryApiKey"):
            return "API key saved by `claude auth login`"
        return "Claude Code's own login, if it has one"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.claude_session import ClaudeAgent

        return ClaudeAgent(setup, launcher, emit)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))


def _state_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME") or Path.home(), ".claude.json")


def _settings(env: Mapping[str, str]) -> dict[str, Any]:
    settings = _read(_home(env) / "settings.json")
    return settings if isinstance(settings.get("env", {}), dict) else {}


def _read(path: Path) -> dict[str, Any]:
    """A file of Claude Code's. If it is bad, that is for Claude Code to report."""
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    return {}


def _is_on(env: Mapping[str, str], name: str) -> bool:
    return str(env.get(name)).lower() in ("1", "true", "yes", "on")


provider = ClaudeProvider()
