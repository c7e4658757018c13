"""What the user's toolchains need in order to work inside a sandbox."""

from keiyaku.sandbox import private
from keiyaku.sandbox.model import Needs, Room
from keiyaku.sandbox.tools import installs, java, pnpm, user_settings
from keiyaku.sandbox.tools.cache_places import cache_variables
from keiyaku.sandbox.tools.outfit import Outfit

__all__ = ["cache_variables", "needs"]

# Programs take it for granted that a home has these.
_IN_EVERY_HOME = (".cache", ".config", ".local/bin", ".local/share", ".local/state")


def needs(room: Room) -> Needs:
    for name in _IN_EVERY_HOME:
        with private.opened(room.home, name.split("/")):
            pass  # Opening it makes it.
    outfit = Outfit(room)
    outfit.env.update(cache_variables(room.cache))
    if not room.can_remap:
        # Bun makes hard links to its cache, through which a worker could change the shared one.
        outfit.env["BUN_INSTALL_CACHE_DIR"] = str(room.home / ".bun/install/cache")
    installs.add(outfit)
    user_settings.add(outfit)
    pnpm.add(outfit)
    java.add(outfit)
    return outfit.needs()
