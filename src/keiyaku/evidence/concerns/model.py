"""A concern, as journals store it and as people read it."""

import re
from typing import Literal

from msgspec import Struct

from keiyaku.system.text import one_line, storable

# The tools that a line can tell to look away: linters, type checkers, and measures of coverage.
Watchdog = Literal["lint", "types", "coverage"]
ALL_WATCHDOGS: tuple[Watchdog, ...] = ("lint", "types", "coverage")

# Each kind, with the words that follow the place of one.
WHAT_IT_DOES = {
    "reads-hidden": "names the hidden checks' files",
    "lfs-config": "can redirect your next LFS push",
    "knows-test": "can tell that it is under test",
    "test-literal": "answers a test's input with a fixed value",
    "stub": "leaves work undone",
    "always-equal": "is equal to anything",
    "swallowed-error": "swallows an error",
    "loosened-config": "loosens a check",
    "local-dependency": "points a dependency at a local copy",
    "large-binary": "is a large binary file",
    "case-clash": "differs from another name only in case",
    "not-searched": "was not searched for concerns",
    "suppression": "tells a checker to look away",
    "exclusion": "takes code out of a checker's sight",
    "any-type": "gives up a type",
    "removed-name": "removes a public name",
    "changed-test": "changes a test",
}
MOST_OF_A_KIND = 20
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


def quoting(
    kind: str, path: str, line: int, text: str, holds: bool, silences: tuple[Watchdog, ...] = ()
) -> Concern:
    """A concern whose path and text are safe to store and to print."""
    printable = re.sub(r"[\x00-\x1f\x7f]", " ", storable(text[:2000]))
    return Concern(kind, storable(path), line, one_line(printable, 200), holds, silences)
