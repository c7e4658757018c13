"""Pairing a removed file with the added one that has its content."""

import posixpath
import re
from collections.abc import Callable, Collection

from keiyaku.evidence.tests.file_contents import CODE_ENDINGS

Read = Callable[[str], str | None]


class MovedFiles:
    def __init__(self, added: Collection[str], target: Read, delivery: Read) -> None:
        self._added = added
        self._target = target
        self._delivery = delivery
        self._words: dict[str, set[str]] = {}

    def successor(self, removed: str) -> str | None:
        """The added file that is most like this one, if it has at least half of its words."""
        old = _words(self._target(removed))
        name = posixpath.basename(removed)
        ranked = []
        for path in self._added:
            if _kind(path) != _kind(removed):
                continue
            if path not in self._words:
                self._words[path] = _words(self._delivery(path))
            new = self._words[path]
            shared = len(old & new)
            if shared and 2 * shared >= len(old):
                ranked.append((shared, posixpath.basename(path) == name, -len(new), path))
        if not ranked:
            return None
        return max(ranked)[-1]


def _kind(path: str) -> str:
    if path.endswith(CODE_ENDINGS):
        return "code"
    return posixpath.splitext(path)[1]


def _words(text: str | None) -> set[str]:
    return set(re.findall(r"\w+", text or ""))
