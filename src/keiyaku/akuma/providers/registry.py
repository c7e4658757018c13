"""Providers by name. Each is the `provider` of a module that is imported only when it is used."""

from functools import cache
from importlib import import_module

from keiyaku.akuma.providers.base import Provider
from keiyaku.errors import Refused, did_you_mean

ENTRY_POINTS = "keiyaku.providers"
MODULES = {
    "claude": "claude.provider",
    "claude-agent-sdk": "claude.provider",
    "codex": "codex.provider",
    "codex-app-server": "codex.provider",
    "opencode": "opencode.provider",
    "opencode-sdk": "opencode.provider",
    "pi": "pi.provider",
    "acp": "acp.provider",
    "api": "builtin.provider",
    "command": "command",
}


def find(name: str) -> Provider:
    if name not in MODULES:
        return _third_party(name)
    provider: Provider = import_module(f"keiyaku.akuma.providers.{MODULES[name]}").provider
    return provider


@cache
def _third_party(name: str) -> Provider:
    from importlib.metadata import entry_points  # This is slow to import, and seldom needed.

    offered = entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        known = [*MODULES, *sorted(offered.names)]
        hint = did_you_mean(name, known) or f"the providers are {', '.join(known)}"
        raise Refused("unknown-provider", f"there is no provider {name!r}", hint)
    try:
        provider: Provider = offered[name].load()
    except (ImportError, AttributeError) as error:
        message = f"the provider {name!r} ({offered[name].value}) does not load: {error}"
        raise Refused("agent-missing", message, "reinstall the package that offers it") from error
    return provider
