"""Why a worker gets another turn, and what that turn costs it."""

from typing import Literal

from msgspec import Struct

# Besides the causes of setbacks, a briefing may have one of these.
UNPROVEN = "unproven"
AMENDED = "amended"
OBJECTED = "objected"
OVERFULL = "overfull"
INTERRUPTED = "interrupted"
FORGE = "forge"

# `round`: one of the archetype's rounds. `extra`: a new round, even if it has none left.
# `free`: the same round goes on. `hand-over`: this archetype gets no more rounds.
Cost = Literal["round", "extra", "free", "hand-over"]


class Shortfall(Struct, frozen=True):
    """Why a turn did not land the work, and what the next briefing says about it."""

    reason: str
    for_worker: str
    cause: str = ""
    cost: Cost = "round"
