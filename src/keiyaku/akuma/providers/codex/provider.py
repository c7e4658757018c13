"""Codex, through openai-codex."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_agent, home_directory, require_library

SETTINGS = (
    *("config.toml", "AGENTS.md", "AGENTS.override.md", "hooks.json"),
    *("agents", "hooks", "plugins", "prompts", "rules", "skills"),
)


class CodexProvider:
    capabilities = Capabilities(
        steer=True, fork=True, native_schema=True, readonly=True, asks=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        require_library("codex", "openai_codex")
        install = "npm install -g @openai/codex"
        return find_agent(archetype, workdir, "codex", install, "codex_cli_bin/bin/codex")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        home = directory(env)
        endpoint = _endpoint(env)
        keys = [endpoint.get("env_key"), *endpoint.get("env_http_headers", {}).values()]
        return Footprint(
            variables=("OPENAI_*", "CODEX_*", *filter(None, keys)),
            private=(home,),  # `LoginMirror` puts a copy of the login there.
            readonly=tuple(home / name for name in SETTINGS),
            in_project=(".codex", ".agents"),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        if archetype.api_key_env:
            return f"API key in ${archetype.api_key_env}"
        endpoint = _endpoint(env)
        if archetype.base_url:
            return _key_in("OPENAI_API_KEY", env)
        if "env_key" in endpoint:
            return _key_in(endpoint["env_key"], env)
        if endpoint and not endpoint.get("requires_openai_auth"):
            return "the model provider in Codex's config.toml"
        # The app server takes no key from its environment, so one there changes nothing.
        login = loose_json.read(directory(env) / "auth.json")
        if not login:
            return "Codex's own login, if it has one"
        if login.get("auth_mode") == "apikey" or not login.get("tokens"):
            return "API key saved by `codex login`"
        return "subscription login"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.codex.session import CodexAgent

        return CodexAgent(setup, launcher, emit, directory(launcher.env))


def directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_directory(env) / ".codex")


def _key_in(variable: str, env: Mapping[str, str]) -> str:
    if env.get(variable):
        return f"API key in ${variable}"
    return "no key"


def _endpoint(env: Mapping[str, str]) -> dict[str, Any]:
    """The model provider that the user has defined and chosen. A bad file is Codex's to report."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = tomllib.loads((directory(env) / "config.toml").read_text(encoding="utf-8-sig"))
        return dict(config["model_providers"][config["model_provider"]])
    return {}


provider = CodexProvider()
