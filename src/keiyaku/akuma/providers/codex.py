"""Codex, through openai-codex."""

import tomllib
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
    *("config.toml", "AGENTS.md", "AGENTS.override.md", "hooks.json"),
    *("agents", "hooks", "plugins", "prompts", "rules", "skills"),
)


class CodexProvider:
    capabilities = Capabilities(
        steer=True, fork=True, native_schema=True, readonly=True, asks=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        if find_spec("openai_codex") is None:
            message = "the codex provider needs openai-codex, which is not installed"
            raise Refused("agent-missing", message, "pip install 'keiyaku[codex]'")
        if archetype.command:
            return find_command(archetype, workdir)
        if (package := find_spec("codex_cli_bin")) and package.origin:
            return (str(Path(package.origin).parent / "bin" / "codex"),)
        if program := which("codex", archetype):
            return (program,)
        raise Refused("agent-missing", "Codex is not installed", "npm install -g @openai/codex")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        home, endpoint = home_of(env), _endpoint(env)
        keys = [endpoint.get("env_key"), *endpoint.get("env_http_headers", {}).values()]
        return Footprint(
            variables=("OPENAI_*", "CODEX_*", *filter(None, keys)),
            private=(home,),  # with a copy of the login: see `codex_login`
            readonly=tuple(home / name for name in SETTINGS),
            in_project=(".codex", ".agents"),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        if archetype.api_key_env:
            return f"API key in ${archetype.api_key_env}"
        endpoint = _endpoint(env)
        if archetype.base_url or "env_key" in endpoint:
            name = "OPENAI_API_KEY" if archetype.base_url else endpoint["env_key"]
            return f"API key in ${name}" if env.get(name) else "no key"
        if endpoint and not endpoint.get("requires_openai_auth"):
            return "the model provider in Codex's config.toml"
        # The app server takes no key from its environment, so one there changes nothing.
        with suppress(OSError, msgspec.DecodeError):
            login = msgspec.json.decode((home_of(env) / "auth.json").read_bytes(), type=dict)
            metered = login.get("auth_mode") == "apikey" or not login.get("tokens")
            return "API key saved by `codex login`" if metered else "subscription login"
        return "Codex's own login, if it has one"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.codex_session import CodexAgent

        return CodexAgent(setup, launcher, emit)


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))


def _endpoint(env: Mapping[str, str]) -> dict[str, Any]:
    """The model provider that the user has defined and chosen. A bad file is Codex's to report."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = tomllib.loads((home_of(env) / "config.toml").read_text(encoding="utf-8-sig"))
        return dict(config["model_providers"][config["model_provider"]])
    return {}


provider = CodexProvider()
