"""Claude Code, through claude-agent-sdk."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.claude import clouds, login
from keiyaku.akuma.providers.claude.config import PRIVATE_RECORDS, SETTINGS, WORKERS_TOKEN, Config
from keiyaku.akuma.providers.programs import find_agent, require_library
from keiyaku.errors import Refused
from keiyaku.system import extras

NEWEST_OPTION = b"verbatim_prompts"  # Of the SDK's options that `session` sets, it came last.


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
        _require_recent_sdk()
        return find_agent(archetype, workdir, "claude", login.INSTALL, login.BUNDLED)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        config = Config(env)
        directory = config.directory
        variables = ["ANTHROPIC_*", "CLAUDE_*", WORKERS_TOKEN]
        withheld = config.login_variables()
        if archetype.api_key_env:
            withheld.append(archetype.api_key_env)
        endpoints = [login.base_url(archetype, config)]
        cloud = clouds.chosen(config)
        if cloud:
            variables.append(cloud.keys)
            endpoints = clouds.endpoints(config, cloud)
        if cloud == clouds.BEDROCK and clouds.uses_aws_profile(config):
            withheld += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
        return Footprint(
            variables=tuple(variables),
            private=(directory,),
            readonly=tuple(directory / name for name in SETTINGS),
            rewritten=config.settings_without_logins(withheld),
            in_project=(".claude", ".mcp.json"),
            endpoints=tuple(endpoints),
            withheld=tuple(withheld),
            commands=tuple(config.commands()),
            instructions=(directory / "CLAUDE.md", directory / "rules"),
            hidden=tuple(directory / name for name in PRIVATE_RECORDS),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        """Look for a way to pay in the same order as Claude Code does."""
        config = Config(env)
        cloud = clouds.chosen(config)
        if cloud:
            return cloud.name
        key = login.key_in_variables(archetype, config)
        if key:
            return f"API key in ${key.source}"
        if config.settings.get("apiKeyHelper"):
            return "API key from apiKeyHelper"
        token = login.token_in_variables(config)
        if token:
            return f"subscription token in ${token.source}"
        if loose_json.read(config.directory / ".credentials.json").get("claudeAiOauth"):
            return "subscription login"
        if config.state.get("primaryApiKey"):
            return "API key saved by `claude auth login`"
        return "Claude Code's own login, if it has one"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.claude.session import ClaudeAgent

        return ClaudeAgent(setup, launcher, emit)


def directory(env: Mapping[str, str]) -> Path:
    return Config(env).directory


def state_file(env: Mapping[str, str]) -> Path:
    return Config(env).state_file


def _require_recent_sdk() -> None:
    """The SDK's source is searched, because it takes most of a second to import."""
    spec = find_spec("claude_agent_sdk")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    types = package / "types.py"
    if not types.is_file() or NEWEST_OPTION in types.read_bytes():
        return
    from importlib.metadata import version

    raise Refused(
        "agent-too-old",
        f"claude-agent-sdk {version('claude-agent-sdk')} is too old: "
        "it cannot pass a prompt as plain text, so a task could run Claude Code's own commands",
        extras.how_to_add("claude"),
    )


provider = ClaudeProvider()
