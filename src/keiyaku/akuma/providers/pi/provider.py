"""Pi, in its RPC mode."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import vendors
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.pi.settings import Settings
from keiyaku.akuma.providers.programs import find_agent


class PiProvider:
    capabilities = Capabilities(
        steer=True, fork=True, reports_cost=True, readonly=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        vendors.check_endpoint(archetype)
        install = "npm install -g @earendil-works/pi-coding-agent (it needs Node 22)"
        return find_agent(archetype, workdir, "pi", install)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Settings(archetype, env).footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        return Settings(archetype, env).account().payer

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.pi.session import PiAgent

        return PiAgent(setup, launcher, emit)


provider = PiProvider()
