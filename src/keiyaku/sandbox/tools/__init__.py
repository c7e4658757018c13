"""What the user's toolchains need in order to work inside a sandbox."""

from keiyaku.sandbox.model import Needs, Room
from keiyaku.sandbox.tools import installs
from keiyaku.sandbox.tools.cache_places import cache_variables
from keiyaku.sandbox.tools.outfit import Outfit

__all__ = ["cache_variables", "needs"]


def needs(room: Room) -> Needs:
    outfit = Outfit(room)
    outfit.env.update(cache_variables(room.cache))
    installs.add(outfit)
    return outfit.needs()
