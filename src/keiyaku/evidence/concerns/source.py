"""One version of one file, in which a pattern finds places and the parse tree says what they are.

No rule walks a whole tree, and a file in which no pattern matches is never parsed.
"""

import re
from bisect import bisect_left
from collections.abc import Container, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from keiyaku.evidence.concerns.nodes import is_comment, is_prose
from keiyaku.evidence.syntax import language_of, parse

if TYPE_CHECKING:
    from tree_sitter import Node

Places = Iterator[tuple[re.Match[str], "Node"]]

MOST_STEPS = 60_000


class TooMuchToSearch(Exception):
    def __init__(self, path: str) -> None:
        self.path = path


class Budget:
    """How many more places a rule may look at. It counts no time, so that a verdict repeats."""

    def __init__(self) -> None:
        self.left = MOST_STEPS

    def spend(self, path: str, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooMuchToSearch(path)


class Source:
    def __init__(self, path: str, text: str, budget: Budget) -> None:
        self.path = path
        self.text = text
        self.budget = budget
        self.language: str = language_of(path) or ""
        if self.language in ("typescript", "tsx"):
            self.language = "javascript"  # The rules need not tell them apart.

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def squeezed(self) -> str:
        return squeezed(self.text)

    @cached_property
    def _tree(self) -> "Node | None":
        return parse(self.path, self.text)

    @cached_property
    def _bytewise(self) -> str:
        """One character for each byte, so that a match's offsets are the tree's."""
        return self.text.encode(errors="replace").decode("latin-1")

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self._bytewise)]

    def line_at(self, offset: int) -> int:
        """The line of an offset that a match gave."""
        return bisect_left(self._line_ends, offset) + 1

    def places(self, pattern: re.Pattern[str], lines: Container[int] | None = None) -> Places:
        """Each match, or each on these lines, with the smallest named node in which it starts."""
        for match in pattern.finditer(self._bytewise):
            if lines is not None and self.line_at(match.start()) not in lines:
                continue
            self.budget.spend(self.path)
            if self._tree is None:
                return
            node = self._tree.named_descendant_for_byte_range(match.start(), match.start() + 1)
            if node:
                yield match, node

    def code(self, pattern: re.Pattern[str], lines: Container[int] | None = None) -> Places:
        """The matches that start in neither a comment nor a string of several words."""
        for match, node in self.places(pattern, lines):
            if not is_comment(node) and not is_prose(node):
                yield match, node


def squeezed(text: str) -> str:
    """The text without what a formatter may change."""
    return "".join(text.split()).replace("'", '"').replace(";", "").replace(",", "")
