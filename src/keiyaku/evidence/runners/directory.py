"""Looking for a test's source file, or for a report, in a directory that a check could write."""

import os
import posixpath
import stat
from functools import cached_property
from pathlib import PurePosixPath

_MOST_BYTES = 256 << 20  # A longer report is cut short, and so reads as unfinished.
_NOT_SEARCHED = {".git", "node_modules", "site-packages", "incremental", ".fingerprint"}


class Directory:
    """Paths are relative to it. No link is followed, and only regular files are read."""

    def __init__(self, root: str) -> None:
        self.root = root

    @cached_property
    def paths(self) -> list[str]:
        if os.path.realpath(self.root) != self.root:
            return []
        found = []
        for parent, directories, names in os.walk(self.root):
            directories[:] = [name for name in directories if name not in _NOT_SEARCHED]
            prefix = parent[len(self.root) + 1 :]
            found += [posixpath.join(prefix, name) for name in names]
        return sorted(found)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.paths:
            found.setdefault(posixpath.basename(path), []).append(path)
        return found

    def has(self, path: str) -> bool:
        return path in self._by_name.get(posixpath.basename(path), ())

    def ending_with(self, tail: str) -> list[str]:
        """The files whose last path components are `tail`."""
        named = self._by_name.get(posixpath.basename(tail), [])
        return [path for path in named if f"/{path}".endswith(f"/{tail}")]

    def find(self, tail: str, near: str = "") -> str:
        """The file that a runner means by a path from some directory that it does not name.

        Of several, it is the one for which that directory is closest above the file `near`, or
        else least far aside. If that leaves a tie, the answer is an empty string.
        """
        tail = posixpath.normpath(tail).removeprefix(f"{self.root}/")
        while tail.startswith("../"):
            tail = tail.removeprefix("../")
        ranked: dict[tuple[int, int], list[str]] = {}
        for path in self.ending_with(tail):
            base = path.removesuffix(tail)
            shared = len(PurePosixPath(posixpath.commonpath([base, near])).parts)
            ranked.setdefault((base.count("/") - shared, -shared), []).append(path)
        if not ranked or len(ranked[min(ranked)]) > 1:
            return ""
        return ranked[min(ranked)][0]

    def read(self, path: str) -> str | None:
        whole = os.path.join(self.root, path)
        try:
            if os.path.realpath(whole) != whole or not whole.startswith(f"{self.root}/"):
                return None
            with open(os.open(whole, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode):
                    return file.read(min(status.st_size, _MOST_BYTES)).decode(errors="replace")
        except (OSError, ValueError):
            pass
        return None
