"""Any agent that speaks the Agent Client Protocol, started by the archetype's `command`."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.acp import gemini
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, require_library
from keiyaku.errors import Refused


class AcpProvider:
    capabilities = Capabilities(asks=True)

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        require_library("acp", "acp")
        if archetype.base_url or archetype.system_prompt_mode == "replace":
            message = "ACP has no way to set an agent's baseUrl or replace its system prompt"
            raise Refused("bad-archetype", message, "use the agent's own flags or `env`")
        return find_command(archetype, workdir)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        """ACP does not say where an agent keeps its files, and Keiyaku knows only Gemini CLI's.

        The archetype of any other agent must name them in `writable`.
        """
        if not gemini.is_run_by(archetype):
            return Footprint()
        return gemini.Settings(env).footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        keys = [archetype.api_key_env or ""]
        if gemini.is_run_by(archetype) and not gemini.Settings(env).uses_login:
            keys += gemini.KEYS
        for key in keys:
            if env.get(key):
                return f"API key in ${key}, unless the agent prefers its login"
        return "its own login"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.acp.session import AcpAgent, GeminiAgent

        if gemini.is_run_by(setup.birth.archetype):
            return GeminiAgent(setup, launcher, emit)
        return AcpAgent(setup, launcher, emit)


provider = AcpProvider()
