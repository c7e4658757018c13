"""Pi, in its RPC mode."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, vendors
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_agent, home_directory

SETTINGS = (
    *("settings.json", "models.json", "mcp.json", "trust.json"),
    *("extensions", "skills", "prompts", "themes", "npm", "git", "node_modules", "bin", "tools"),
)


class PiProvider:
    capabilities = Capabilities(
        steer=True, fork=True, reports_cost=True, readonly=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        vendors.check_endpoint(archetype)
        install = "npm install -g @earendil-works/pi-coding-agent (it needs Node 22)"
        return find_agent(archetype, workdir, "pi", install)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        root = directory(env)
        return Footprint(
            variables=_account(archetype, env).variables,
            private=(root,),  # Even to read a file there, it makes a lock beside it.
            readonly=(*(root / name for name in SETTINGS), *root.glob("*.[mM][dD]")),
            shared=(root / "auth.json", root / "mcp-auth.json"),  # Rewritten in place.
            in_project=(".pi",),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        return _account(archetype, env).payer

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.pi.session import PiAgent

        return PiAgent(setup, launcher, emit, directory(launcher.env))


def directory(env: Mapping[str, str]) -> Path:
    path = Path(env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    if path.is_relative_to("~"):
        return home_directory(env) / path.relative_to("~")
    return path.absolute()


def _account(archetype: Archetype, env: Mapping[str, str]) -> vendors.Account:
    root = directory(env)
    default = loose_json.read(root / "settings.json").get("defaultProvider")
    vendor = vendors.of_model(archetype.model) or default
    logins = loose_json.read(root / "auth.json")
    entries = [
        loose_json.table(logins, vendor),
        loose_json.table(loose_json.read(root / "models.json"), "providers", vendor),
    ]
    named = re.findall(r"\$\{?(\w+)", json.dumps(entries))
    if vendor in logins:  # Pi puts a login before any key, even one that the archetype names.
        archetype = replace(archetype, api_key_env=None)
    return vendors.account(archetype, env, vendor, logins, named)


provider = PiProvider()
