"""Any agent that speaks the Agent Client Protocol, started by the archetype's `command`."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, home_directory, require_library
from keiyaku.errors import Refused

GEMINI_SETTINGS = (
    *("settings.json", "trustedFolders.json", "GEMINI.md", ".env"),
    *("extensions", "commands", "skills", "agents", "policies"),
)
GEMINI_LOGIN = ("oauth_creds.json", "google_accounts.json")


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
        if not any(Path(word).name.startswith("gemini") for word in archetype.command):
            return Footprint()
        root = home_directory(env) / ".gemini"
        return Footprint(
            variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            private=(root,),
            readonly=tuple(root / name for name in GEMINI_SETTINGS),
            shared=tuple(root / name for name in GEMINI_LOGIN),
            in_project=(".gemini",),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        keys = (archetype.api_key_env or "", *self.footprint(archetype, env).variables)
        for key in keys:
            if env.get(key):
                return f"API key in ${key}, unless the agent prefers its login"
        return "its own login"

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.acp.session import AcpAgent

        return AcpAgent(setup, launcher, emit)


provider = AcpProvider()
