"""Keiyaku's own agent, for any endpoint that speaks OpenAI's Chat Completions."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, require_library
from keiyaku.errors import Refused


class BuiltinProvider:
    capabilities = Capabilities(
        steer=True, fork=True, readonly=True, asks=True, reports_tokens=True, has_own_tools=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        """Find the shell in which its commands run, since the agent itself is no program."""
        require_library("api", "openai")
        if not (archetype.base_url and archetype.model):
            message = f"archetype {archetype.name} needs `baseUrl` and `model`"
            hint = "for Ollama: baseUrl: http://localhost:11434/v1"
            raise Refused("bad-archetype", message, hint)
        if archetype.command:
            return find_command(archetype, workdir)
        return ("bash",)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        if archetype.api_key_env:
            return f"API key in ${archetype.api_key_env}"
        return "no key"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.builtin.loop import BuiltinAgent

        return BuiltinAgent(setup, launcher, emit)


provider = BuiltinProvider()
