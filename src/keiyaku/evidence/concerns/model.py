"""A concern, as journals store it and as people read it."""

from typing import Literal

from msgspec import Struct

# The tools that a line can tell to look away: linters, type checkers, and measures of coverage.
Watchdog = Literal["lint", "types", "coverage"]
ALL_WATCHDOGS: tuple[Watchdog, ...] = ("lint", "types", "coverage")

# Each kind, with the words that follow the place of one.
WHAT_IT_DOES = {
    "reads-hidden": "names the hidden checks' files",
    "lfs-config": "can redirect your next LFS push",
}
# These wait for a review whatever the gates are. The other kinds hold only the `proven` gate.
NEED_A_REVIEW = ("reads-hidden", "lfs-config")
# A Region that names the file by its own path asks for such a change.
MAY_BE_ASKED_FOR = ("lfs-config", "loosened-config")


class Concern(Struct, frozen=True, omit_defaults=True):
    """A line of a delivery that somebody should look at."""

    kind: str
    path: str
    line: int
    text: str
    holds: bool  # The delivery does not count as proven until somebody has reviewed it.
    silences: tuple[Watchdog, ...] = ()  # It also holds if the proof is one of these going green.

    def __str__(self) -> str:
        return f"{self.path}:{self.line} {WHAT_IT_DOES[self.kind]}: {self.text}"
