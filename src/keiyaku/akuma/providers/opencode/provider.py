"""OpenCode, over ACP."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, vendors
from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Footprint, Launcher, Setup
from keiyaku.akuma.providers.programs import find_agent, home_directory, require_library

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
        readonly = [*config.glob("*"), state / "model.json"]
        if env.get("OPENCODE_CONFIG"):
            readonly.append(Path(env["OPENCODE_CONFIG"]))
        return Footprint(
            variables=("OPENCODE_CONFIG_CONTENT", *_account(archetype, env).variables),
            private=(config, data, state),  # It writes in all three as it starts.
            readonly=tuple(readonly),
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
    """OpenCode's directories for settings, data and state, in that order."""
    return [
        Path(env.get(f"XDG_{kind}_HOME") or home_directory(env) / default, "opencode")
        for kind, default in XDG.items()
    ]


def _account(archetype: Archetype, env: Mapping[str, str]) -> vendors.Account:
    """Read only the user's settings, because a project must not choose which secrets go in."""
    config, data, _ = directories(env)
    layers = [loose_json.read(config / name) for name in SETTINGS]
    layers.append(loose_json.read(Path(env.get("OPENCODE_CONFIG", ""))))
    layers.append(loose_json.read(env.get("OPENCODE_CONFIG_CONTENT", "")))
    model = None
    for layer in layers:  # A later layer overrides an earlier one.
        model = layer.get("model") or model
    vendor = vendors.of_model(archetype.model or model)
    entries = [loose_json.table(layer, "provider", vendor) for layer in layers]
    named = re.findall(r"\{env:(\w+)\}", json.dumps(entries))
    for entry in entries:
        named.extend(entry.get("env") or ())
    return vendors.account(archetype, env, vendor, loose_json.read(data / "auth.json"), named)


provider = OpenCodeProvider()
