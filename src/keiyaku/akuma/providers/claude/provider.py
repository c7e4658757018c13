"""Claude Code, through claude-agent-sdk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_agent, home_directory, require_library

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
        require_library("claude", "claude_agent_sdk")
        install = "npm install -g @anthropic-ai/claude-code"
        return find_agent(archetype, workdir, "claude", install, "claude_agent_sdk/_bundled/claude")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        home = directory(env)
        env = {**env, **_settings(env).get("env", {})}
        clouds = (keys for switch, _, keys in CLOUDS if _is_on(env, switch))
        return Footprint(
            variables=("ANTHROPIC_*", "CLAUDE_*", *clouds),
            private=(home,),
            readonly=(*(home / name for name in SETTINGS), state_file(env)),
            # Claude Code saves this by rename. That fails on a mount point, and it then writes
            # in place.
            shared=(home / ".credentials.json",),
            in_project=(".claude", ".mcp.json"),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        """Look for a way to pay in the same order as Claude Code does."""
        settings = _settings(env)
        env = {**env, **settings.get("env", {})}
        for switch, cloud, _ in CLOUDS:
            if _is_on(env, switch):
                return cloud
        for name in archetype.api_key_env, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY":
            if name and env.get(name):
                return f"API key in ${name}"
        if settings.get("apiKeyHelper"):
            return "API key from apiKeyHelper"
        if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
            return "subscription token in $CLAUDE_CODE_OAUTH_TOKEN"
        if loose_json.read(directory(env) / ".credentials.json").get("claudeAiOauth"):
            return "subscription login"
        if loose_json.read(state_file(env)).get("primaryApiKey"):
            return "API key saved by `claude auth login`"
        return "Claude Code's own login, if it has one"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.claude.session import ClaudeAgent

        return ClaudeAgent(setup, launcher, emit)


def directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home_directory(env) / ".claude")


def state_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home_directory(env), ".claude.json")


def _settings(env: Mapping[str, str]) -> dict[str, Any]:
    settings = loose_json.read(directory(env) / "settings.json")
    if not isinstance(settings.get("env", {}), dict):
        return {}
    return settings


def _is_on(env: Mapping[str, str], name: str) -> bool:
    return str(env.get(name)).lower() in ("1", "true", "yes", "on")


provider = ClaudeProvider()
