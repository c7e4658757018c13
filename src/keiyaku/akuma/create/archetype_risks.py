"""What a project's archetype asks for that counts only after `keiyaku trust`."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from keiyaku import settings
from keiyaku.akuma.create.preflight import DEFAULT_ACTIONS
from keiyaku.akuma.model.records import Archetype
from keiyaku.consent.trust import TrustRequest, inert_name
from keiyaku.errors import Refused
from keiyaku.sandbox import modes
from keiyaku.world import World

# These steer no key and widen no worker. Any other key needs trust, a new one included.
HARMLESS_KEYS = (
    "name",
    "body",
    "description",
    "model",
    "effort",
    "readonly",
    "require",
    "contextTokens",
    "imageModel",
    "systemPromptMode",
)
# Even a trusted archetype may not set these. They choose which of the user's files the sandbox
# opens, or they load code before the sandbox is in place, and trust does not cover that code.
USERS_VARIABLES = (
    "HOME",
    "*_HOME",
    "XDG_*",
    "TMPDIR",
    "*_CONFIG",
    "*_CONFIG_*",
    "*_AGENT_DIR",
    "KEIYAKU_*",
    "PI_*_DIR",
    "OPENCODE_*_DIR",
    "CLAUDE_*_DIR",
    "*_CREDENTIALS",
    "*_CREDENTIALS_FILE",
    "PATH",
    "LD_*",
    "DYLD_*",
    "GCONV_PATH",
    "GLIBC_*",
    "ENV",
    "BASH*",
    "SHELLOPTS",
)


def refuse_users_variables(archetype: Archetype, path: Path) -> None:
    for name in archetype.env:
        if any(fnmatchcase(name, pattern) for pattern in USERS_VARIABLES):
            message = f"{path}: a project's archetype cannot set ${inert_name(name)}"
            raise Refused("bad-archetype", message, "move the file to $KEIYAKU_HOME/akuma/")


def request_of(world: World, archetype: Archetype, *, is_ready_made: bool) -> TrustRequest | None:
    """The keys are trusted together, since one decides where another's secret goes."""
    asked = _asked_for(archetype)
    deeds = []
    if is_ready_made:
        deeds.append(f"take the ready-made name `{archetype.name}`")
    for key in asked:
        if _needs_trust(world, archetype, key):
            deeds.append(f"set `{key}`")
    if not deeds and not archetype.command:
        return None
    linked = _links_out_of_project(world, archetype)
    if linked:
        asked["writableLeadsTo"] = linked
    file = f".keiyaku/akuma/{archetype.name}.md"
    return TrustRequest(file, f"archetype {archetype.name}", asked, " or ".join(deeds))


def _asked_for(archetype: Archetype) -> dict[str, Any]:
    defaults = to_builtins(Archetype(name="", provider=""))
    return {
        key: value
        for key, value in to_builtins(archetype).items()
        if key not in HARMLESS_KEYS and value != defaults[key]
    }


def _needs_trust(world: World, archetype: Archetype, key: str) -> bool:
    if key == "provider":
        return False
    if key == "command":
        # Any other provider hands its program a login. This one's is confined as a check is.
        return archetype.provider != "command" or modes.mode(world) != "confined"
    if key == "allowed":
        return not all(map(_is_given_by_default, archetype.allowed or ()))
    if key == "network":
        return _widens_network(world, archetype)
    return True


def _widens_network(world: World, archetype: Archetype) -> bool:
    """A list of hosts takes the place of the user's own `network`, which may be narrower."""
    if isinstance(archetype.network, str):
        return False
    users = settings.openings(world).network
    if users in ("web", "host"):
        return False
    if users == "disabled":
        return bool(archetype.network)
    return not set(archetype.network) <= set(users)


def _is_given_by_default(action: str) -> bool:
    family = action.partition(".")[0]
    return action in DEFAULT_ACTIONS or f"{family}.*" in DEFAULT_ACTIONS


def _links_out_of_project(world: World, archetype: Archetype) -> list[str]:
    """A later commit could turn a trusted `writable: [out]` into a link to anywhere."""
    found = []
    for name in archetype.writable:
        named = world.root / os.path.expanduser(name)
        real = Path(os.path.realpath(named))
        if real != named and not real.is_relative_to(world.root):
            found.append(str(real))
    return found
