"""Reading many files of a commit with few processes."""

import os
import posixpath
from collections.abc import Collection, Iterable
from typing import NamedTuple

from keiyaku.git.run import MOST_ARGUMENTS, Git


class Listed(NamedTuple):
    id: str
    size: int  # 0 for a directory or a submodule.


def with_directories(paths: Iterable[str]) -> set[str]:
    """The paths, and every directory above them."""
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = posixpath.dirname(path)
    return found


def listed_beside(git: Git, commit: str, paths: Collection[str]) -> dict[str, Listed]:
    """At least these paths, the directories above them, and whatever is beside any of those."""
    directories = sorted(with_directories(posixpath.dirname(path) for path in paths))
    arguments = [commit, "--", ".", *(f"{directory}/" for directory in directories)]
    if len(directories) > MOST_ARGUMENTS:
        arguments = ["-r", commit]
    found = {}
    for record in git.fields("ls-tree", "-z", "-l", "-t", "--full-tree", *arguments):
        details, _, path = record.partition("\t")
        _, _, id, size = details.split()
        found[path] = Listed(id, 0)
        if size.isdigit():
            found[path] = Listed(id, int(size))
    return found


def read(git: Git, ids: Iterable[str]) -> dict[str, str]:
    """The text of each blob, by its id. One that the repository lacks is left out."""
    asked = "".join(f"{id}\n" for id in dict.fromkeys(ids))
    if not asked:
        return {}
    output = os.fsencode(git("cat-file", "--batch", stdin=asked)) + b"\n"
    found = {}
    at = 0
    while at < len(output):
        end = output.index(b"\n", at)
        id, *details = output[at:end].decode().split()
        at = end + 1
        if details != ["missing"]:
            size = int(details[1])
            found[id] = output[at : at + size].decode(errors="replace")
            at += size + 1
    return found
