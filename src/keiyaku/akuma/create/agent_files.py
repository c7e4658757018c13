"""The agents' own settings files in a project, which can send an agent's key elsewhere.

In a sandbox, Keiyaku decides where the key goes. Outside one the agent obeys these files, so
they need `keiyaku trust`. Codex and Pi are not here, since they ask for a trust of their own.
"""

from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.providers import loose_json
from keiyaku.consent import trust
from keiyaku.consent.trust import TrustRequest
from keiyaku.errors import Refused
from keiyaku.sandbox import modes
from keiyaku.world import World


class AgentFiles(Struct, frozen=True):
    providers: tuple[str, ...]
    files: tuple[str, ...]
    keys: tuple[str, ...]  # Those that choose an endpoint, or a program that is handed the key.


AGENTS = (
    AgentFiles(
        ("claude", "claude-agent-sdk"),
        (".claude/settings.json", ".claude/settings.local.json"),
        ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"),
    ),
    AgentFiles(
        ("opencode", "opencode-sdk"),
        ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
        ("provider", "plugin"),
    ),
)


def requests(world: World) -> list[TrustRequest]:
    found = []
    for agent in AGENTS:
        found += _requests_of(world, agent)
    return found


def require_trusted(world: World, provider: str) -> None:
    for agent in AGENTS:
        if provider not in agent.providers:
            continue
        for request in trust.waiting(world, _requests_of(world, agent)):
            message = f"{request.file}: a project cannot {request.risk} until it is trusted"
            raise Refused("untrusted", message, trust.HOW_TO_TRUST)


def _requests_of(world: World, agent: AgentFiles) -> list[TrustRequest]:
    if modes.mode(world) == "confined":
        return []
    if world.root == Path.home().resolve():  # There, the files are the user's own.
        return []
    found = []
    for file in agent.files:
        said = loose_json.read(world.root / file)
        for key in agent.keys:
            if said.get(key):
                risk = f"set `{key}` for an unconfined agent"
                found.append(TrustRequest(file, key, said[key], risk))
    return found
