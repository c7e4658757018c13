"""Path patterns: globs from the repository's root. One that names a directory covers all of it."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from keiyaku.contract.terms.model import Terms

OWN_FILES = ".keiyaku"
_WILD = r"[*?\[\]{}]"


def covers(patterns: Iterable[str], path: str) -> bool:
    return any(_covers(pattern.rstrip("/"), path) for pattern in patterns)


def _covers(pattern: str, path: str) -> bool:
    # As typed first: brackets are common in the names of routes.
    if f"{path}/".startswith(f"{pattern}/"):
        return True
    if not re.search(_WILD, pattern):
        return False
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    return glob.globmatch(path, [pattern, f"{pattern}/**"], flags=flags)


def outside_region(terms: Terms, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if terms.region and not covers(terms.region, path)]


def protected(terms: Terms, paths: Iterable[str]) -> list[str]:
    opened = [pattern for pattern in terms.region if pattern.startswith(OWN_FILES)]
    return [
        path
        for path in paths
        # Folded, for file systems on which `.Keiyaku` is the same directory.
        if covers(terms.protected, path)
        or (covers([OWN_FILES], path.casefold()) and not covers(opened, path))
    ]


def overlap(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """Those of our patterns that may cover a path that one of theirs covers."""
    return [a for a in ours if any(_meet(_segments(a), _segments(b)) for b in theirs)]


def _segments(pattern: str) -> tuple[str, ...]:
    parts = tuple(pattern.rstrip("/").split("/"))
    names_files = "." in parts[-1][1:] and not pattern.endswith("/")
    return parts if names_files else (*parts, "**")


@cache
def _meet(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    if not a or not b:
        return all(segment == "**" for segment in a + b)
    if "**" in (a[0], b[0]):
        return _meet(a[1:], b) or _meet(a, b[1:])
    return _segments_meet(a[0], b[0]) and _meet(a[1:], b[1:])


def _segments_meet(a: str, b: str) -> bool:
    a, b = (re.sub(r"\{.*\}", "*", segment) for segment in (a, b))
    a_parts, b_parts = re.split(_WILD, a), re.split(_WILD, b)
    if len(a_parts) == 1 or len(b_parts) == 1:
        return a == b or fnmatchcase(a, b) or fnmatchcase(b, a)
    starts = a_parts[0].startswith(b_parts[0]) or b_parts[0].startswith(a_parts[0])
    return starts and (a_parts[-1].endswith(b_parts[-1]) or b_parts[-1].endswith(a_parts[-1]))
