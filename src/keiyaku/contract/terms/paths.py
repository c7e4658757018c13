"""Path patterns: globs from the repository's root. One that names a directory covers all of it.

A contract may list thousands of patterns, so we do not try each against everything. A pattern is
filed under the plain text before its first wildcard, and under the plain text after its last. Only
those whose beginning or end fits are tried. A glob with a wildcard at both ends is always tried.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from keiyaku.contract.terms.model import Terms
from keiyaku.contract.terms.prefixes import PrefixIndex
from keiyaku.system.globs import WILD, glob_covers
from keiyaku.system.patterns import lazy_pattern

OWN_FILES = ".keiyaku"
_WILD_OR_ESCAPE = lazy_pattern(r"[*?\[\]{}\\]")


class PatternSet:
    """Patterns that many paths will be looked up in."""

    def __init__(self, patterns: Iterable[str]) -> None:
        distinct = {pattern.rstrip("/") for pattern in patterns}
        self._by_start = PrefixIndex((_plain_start(pattern), pattern) for pattern in distinct)
        self._by_end = PrefixIndex((_reversed_end(pattern), pattern) for pattern in distinct)

    def covers(self, path: str) -> bool:
        by_start = self._by_start.beginning(_single_slashes(f"{path}/"))
        by_end = []
        # A pattern may name the path itself, or any directory above it.
        for segment in path.split("/"):
            by_end += self._by_end.beginning(segment[::-1])
        fewest = min(by_start, by_end, key=lambda groups: sum(map(len, groups)))
        return any(glob_covers(pattern, path) for pattern in chain.from_iterable(fewest))


def covers(patterns: Iterable[str], path: str) -> bool:
    """Look up one path. For many paths, make a `PatternSet` once."""
    return any(glob_covers(pattern.rstrip("/"), path) for pattern in patterns)


def outside_region(terms: Terms, paths: Iterable[str]) -> list[str]:
    if not terms.region:
        return []
    region = PatternSet(terms.region)
    return [path for path in paths if not region.covers(path)]


def protected(terms: Terms, paths: Iterable[str]) -> list[str]:
    """The paths that the terms protect. Keiyaku's own files count, unless the Region names them."""
    listed = PatternSet(terms.protected)
    opened = PatternSet(pattern for pattern in terms.region if pattern.startswith(OWN_FILES))
    found = []
    for path in paths:
        # On some file systems, `.Keiyaku` is the same directory.
        is_own_file = covers([OWN_FILES], path.casefold())
        if listed.covers(path) or (is_own_file and not opened.covers(path)):
            found.append(path)
    return found


def overlap(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """Those of our patterns that may cover a path that one of theirs covers."""
    distinct = set(theirs)
    by_start = PrefixIndex((_plain_start(pattern), pattern) for pattern in distinct)
    by_end = PrefixIndex((_reversed_file_end(pattern), pattern) for pattern in distinct)
    shared = []
    for pattern in ours:
        start = _plain_start(pattern)
        end = _reversed_file_end(pattern)
        if by_start.count_related(start) <= by_end.count_related(end):
            candidates = by_start.related(start)
        else:
            candidates = by_end.related(end)
        if any(may_meet(pattern, other) for other in candidates):
            shared.append(pattern)
    return shared


def may_meet(first: str, second: str) -> bool:
    """Whether some path may be covered by both patterns."""
    a = _segments(first)
    b = _segments(second)
    # Each pair says how many segments of the two patterns have been matched so far.
    pending = [(0, 0)]
    seen = set()
    while pending:
        i, j = pending.pop()
        if (i, j) in seen:
            continue
        seen.add((i, j))
        if i == len(a) or j == len(b):
            if all(segment == "**" for segment in a[i:] + b[j:]):
                return True
        elif "**" in (a[i], b[j]):
            pending += [(i + 1, j), (i, j + 1)]
        elif _segments_meet(a[i], b[j]):
            pending.append((i + 1, j + 1))
    return False


def _plain_start(pattern: str) -> str:
    """The text with which every covered path begins, once a slash is added to that path."""
    start = _WILD_OR_ESCAPE.split(f"{pattern}/", maxsplit=1)[0]
    return _single_slashes(start)


def _reversed_end(pattern: str) -> str:
    """The plain text that ends the last segment, backwards, so that it can serve as a prefix."""
    last = pattern.rpartition("/")[2]
    return _WILD_OR_ESCAPE.split(last)[-1][::-1]


def _reversed_file_end(pattern: str) -> str:
    """The same for the files that a pattern covers. Those in a directory may end in anything."""
    return _reversed_end(_segments(pattern)[-1])


def _single_slashes(text: str) -> str:
    return re.sub("//+", "/", text)


def _segments(pattern: str) -> tuple[str, ...]:
    parts = tuple(pattern.rstrip("/").split("/"))
    names_files = "." in parts[-1][1:] and not pattern.endswith("/")
    if names_files:
        return parts
    return (*parts, "**")


def _segments_meet(a: str, b: str) -> bool:
    a = re.sub(r"\{.*\}", "*", a)
    b = re.sub(r"\{.*\}", "*", b)
    a_parts = WILD.split(a)
    b_parts = WILD.split(b)
    if len(a_parts) == 1 or len(b_parts) == 1:
        return a == b or fnmatchcase(a, b) or fnmatchcase(b, a)
    starts_agree = a_parts[0].startswith(b_parts[0]) or b_parts[0].startswith(a_parts[0])
    ends_agree = a_parts[-1].endswith(b_parts[-1]) or b_parts[-1].endswith(a_parts[-1])
    return starts_agree and ends_agree
