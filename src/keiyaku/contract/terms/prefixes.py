"""Finding, among many texts, those that begin another text or that begin with it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator


class PrefixIndex:
    """Values, each filed under a key. Several values may have the same key."""

    def __init__(self, keyed: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        self._sorted = sorted(keyed)
        for key, value in self._sorted:
            self._values.setdefault(key, []).append(value)
        self._lengths = sorted({len(key) for key in self._values})

    def beginning(self, text: str) -> list[list[str]]:
        """The values of each key with which `text` begins."""
        groups = []
        for length in self._lengths:
            if length > len(text):
                break
            if text[:length] in self._values:
                groups.append(self._values[text[:length]])
        return groups

    def related(self, text: str) -> Iterator[str]:
        """The values whose key begins `text`, or begins with it."""
        for group in self.beginning(text):
            yield from group
        for position in self._longer(text):
            yield self._sorted[position][1]

    def count_related(self, text: str) -> int:
        """How many values `related` gives, without the cost of going through them."""
        return sum(map(len, self.beginning(text))) + len(self._longer(text))

    def _longer(self, text: str) -> range:
        """The positions of the keys that begin with `text` and go on."""
        start = bisect_right(self._sorted, text, key=lambda pair: pair[0])
        end = bisect_left(self._sorted, True, start, key=lambda pair: not pair[0].startswith(text))
        return range(start, end)
