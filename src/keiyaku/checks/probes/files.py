"""Reading files that a check wrote, which may be links, pipes or of any size."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from keiyaku.evidence.runners.protocol import WrittenFile

MOST_BYTES = 64 << 20  # A longer report is cut short, and so reads as unfinished.
NO_REPORTS_IN = {".git", "node_modules", "site-packages"}


def files_under(directory: Path, suffix: str) -> Iterator[WrittenFile]:
    """The regular files with this suffix. No link is followed."""
    if os.path.realpath(directory) != str(directory):
        return
    pending = [str(directory)]
    while pending:
        try:
            entries = sorted(os.scandir(pending.pop()), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in NO_REPORTS_IN:
                    pending.append(entry.path)
            elif entry.name.endswith(suffix):
                file = _read(entry.path)
                if file:
                    yield file


def files_named(directory: Path, names: Iterable[str]) -> Iterator[WrittenFile]:
    """Those that `files_under` would find, of these paths that cross no link."""
    for name in names:
        if NO_REPORTS_IN.isdisjoint(name.split("/")):
            file = _read(f"{directory}/{name}")
            if file:
                yield file


def _read(path: str) -> WrittenFile | None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                data = file.read(min(status.st_size, MOST_BYTES))
                return WrittenFile(data, status.st_mtime, path)
    except OSError:
        pass
    return None
