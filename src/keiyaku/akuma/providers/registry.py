"""Providers by name. Each is the `provider` of a module that is imported only when it is used."""

from importlib import import_module

from keiyaku.akuma.providers.base import Provider
from keiyaku.errors import Refused, did_you_mean

MODULES = {
    "claude": "claude",
    "claude-agent-sdk": "claude",
    "codex": "codex",
    "codex-app-server": "codex",
    "opencode": "opencode",
    "opencode-sdk": "opencode",
    "pi": "pi",
    "acp": "acp",
    "command": "command",
}


def find(name: str) -> Provider:
    if name not in MODULES:
        hint = did_you_mean(name, MODULES) or f"the providers are {', '.join(MODULES)}"
        raise Refused("unknown-provider", f"there is no provider {name!r}", hint)
    provider: Provider = import_module(f"keiyaku.akuma.providers.{MODULES[name]}").provider
    return provider
