"""Codex, through openai-codex."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.codex.settings import Settings
from keiyaku.akuma.providers.programs import find_agent, require_library


class CodexProvider:
    capabilities = Capabilities(
        steer=True, fork=True, native_schema=True, readonly=True, asks=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        require_library("codex", "openai_codex")
        install = "npm install -g @openai/codex"
        return find_agent(archetype, workdir, "codex", install, "codex_cli_bin/bin/codex")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Settings(archetype, env).footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        if archetype.api_key_env:
            return f"API key in ${archetype.api_key_env}"
        settings = Settings(archetype, env)
        if settings.key_variable:
            return _key_in(settings.key_variable, settings.env)
        if not settings.uses_login:
            return "the model provider in Codex's config.toml"
        if settings.saved_key():
            return "API key saved by `codex login`"
        if loose_json.read(settings.login_file).get("tokens"):
            return "subscription login"
        return "Codex's own login, if it has one"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.codex.session import CodexAgent

        return CodexAgent(setup, launcher, emit)


def _key_in(variable: str, env: Mapping[str, str]) -> str:
    if env.get(variable):
        return f"API key in ${variable}"
    return "no key"


provider = CodexProvider()
