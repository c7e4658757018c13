"""OpenCode, over ACP."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import vendors
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_agent, require_library

SETTINGS = ("config.json", "opencode.json", "opencode.jsonc")
XDG = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}


class OpenCodeProvider:
    capabilities = Capabilities(
        steer=True, fork=True, reports_cost=True, readonly=True, asks=True, reports_tokens=True
    )

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        require_library("opencode", "acp")
        vendors.check_endpoint(archetype)
        return find_agent(archetype, workdir, "opencode", "npm install -g opencode-ai")

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        config, data, state = directories(env)
        extra = [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
        return Footprint(
            variables=("OPENCODE_CONFIG_CONTENT", *_account(archetype, env).variables),
            private=(config, data, state),  # It writes in all three as it starts.
            readonly=(*config.glob("*"), state / "model.json", *extra),
            shared=(data / "auth.json", data / "mcp-auth.json"),  # Rewritten in place, unlocked.
            in_project=(".opencode", "opencode.json", "opencode.jsonc"),
        )

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        account = _account(archetype, env)
        if account.variables and not archetype.api_key_env:  # Its settings outrank a login.
            return f"API key in ${account.variables[0]}"
        return account.payer

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.opencode.session import OpenCodeAgent

        return OpenCodeAgent(setup, launcher, emit)


def directories(env: Mapping[str, str]) -> list[Path]:
    return [
        Path(env.get(f"XDG_{kind}_HOME") or vendors.home(env) / default, "opencode")
        for kind, default in XDG.items()
    ]


def _account(archetype: Archetype, env: Mapping[str, str]) -> vendors.Account:
    """By the user's settings alone: a project's files must not choose which secrets go in."""
    config, data, _ = directories(env)
    files = [*(config / name for name in SETTINGS), Path(env.get("OPENCODE_CONFIG", ""))]
    layers = [*map(vendors.read, files), vendors.read(env.get("OPENCODE_CONFIG_CONTENT", ""))]
    models = [archetype.model, *(layer.get("model") for layer in reversed(layers))]
    vendor = vendors.of_model(next(filter(None, models), None))
    entries = [vendors.table(layer, "provider", vendor) for layer in layers]
    named = re.findall(r"\{env:(\w+)\}", json.dumps(entries))
    named += [name for entry in entries for name in entry.get("env") or ()]
    return vendors.account(archetype, env, vendor, vendors.read(data / "auth.json"), named)


provider = OpenCodeProvider()
