"""OpenCode, over ACP."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import vendors
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.opencode.settings import Settings
from keiyaku.akuma.providers.programs import find_agent, require_library


class OpenCodeProvider:
    capabilities = Capabilities(
        steer=True, fork=True, reports_cost=True, readonly=True, asks=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        require_library("opencode", "acp")
        vendors.check_endpoint(archetype)
        return find_agent(archetype, workdir, "opencode", "npm install -g opencode-ai")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Settings(archetype, env).footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        account = Settings(archetype, env).account()
        if account.variables and not archetype.api_key_env:  # Its settings outrank a login.
            return f"API key in ${account.variables[0]}"
        return account.payer

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.opencode.session import OpenCodeAgent

        return OpenCodeAgent(setup, launcher, emit)


provider = OpenCodeProvider()
