"""Keiyaku's own agent, for any endpoint that speaks OpenAI's Chat Completions."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, require_library
from keiyaku.errors import Refused


class ApiProvider:
    capabilities = Capabilities(
        steer=True, fork=True, readonly=True, asks=True, reports_tokens=True, has_own_tools=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        """The shell that its commands run in."""
        require_library("api", "openai")
        if not (archetype.base_url and archetype.model):
            message = f"archetype {archetype.name} needs `baseUrl` and `model`"
            hint = "for Ollama: baseUrl: http://localhost:11434/v1"
            raise Refused("bad-archetype", message, hint)
        return find_command(archetype, workdir) if archetype.command else ("bash",)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        return f"API key in ${archetype.api_key_env}" if archetype.api_key_env else "no key"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.builtin.loop import ApiAgent

        return ApiAgent(setup, launcher, emit)


provider = ApiProvider()
