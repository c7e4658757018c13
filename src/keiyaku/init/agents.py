"""Which agents could do the work on this machine."""

from msgspec import Struct

from keiyaku.akuma.create import archetypes
from keiyaku.akuma.providers import registry
from keiyaku.errors import KeiyakuError
from keiyaku.world import World


class Agent(Struct, frozen=True):
    name: str
    ready: bool  # Its program is installed. Whether it is logged in shows only in a turn.
    why_not: str = ""


def survey(world: World) -> list[Agent]:
    """The best default comes first: an archetype called `worker` was made to be that."""
    names = dict.fromkeys([*archetypes.READY_MADE, *archetypes.defined(world)])
    return [_agent(world, name) for name in sorted(names, key=lambda name: name != "worker")]


def _agent(world: World, name: str) -> Agent:
    try:
        archetype = archetypes.find(world, name)
        registry.find(archetype.provider).locate(archetype, world.root)
    except KeiyakuError as error:
        return Agent(name, False, "; ".join(str(error).splitlines()))
    return Agent(name, True)
