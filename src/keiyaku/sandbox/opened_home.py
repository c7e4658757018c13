"""What the user has opened in their home appears at the same place in the private home.

Otherwise `keiyaku allow --read ~/.tool` would do nothing for a program that looks in `~/.tool`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.sandbox.model import Needs, Room
from keiyaku.settings import Openings


def needs(room: Room, opened: Openings, others: Sequence[Needs]) -> Needs:
    """Only links: the rules still decide what can be read or written behind them."""
    paths = [_real(Path(path).expanduser()) for path in (*opened.readable, *opened.writable)]
    if not paths:
        return Needs()
    taken: set[Path] = set()
    for each in others:
        taken.update(map(Path, (*each.home_links, *each.home_files)))
    links: dict[Path, Path] = {}
    for name, real in _names_in_home(_real(room.user_home)):
        for path in paths:
            if path.is_relative_to(real):
                links.update(_around(name / path.relative_to(real), path, taken))
            elif real.is_relative_to(path):
                links.update(_around(name, real, taken))
    outermost = {name: path for name, path in links.items() if not links.keys() & set(name.parents)}
    return Needs(home_links={str(name): path for name, path in outermost.items()})


def _names_in_home(home: Path) -> Iterator[tuple[Path, Path]]:
    """The home itself, and the links by which people keep their dotfiles elsewhere."""
    yield Path(), home
    for directory in (home, home / ".config"):
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry.path).relative_to(home), _real(Path(entry.path))


def _around(name: Path, path: Path, taken: set[Path]) -> Iterator[tuple[Path, Path]]:
    """The fewest links that show `path` at `name`, and leave what others put there alone."""
    if taken & {name, *name.parents} or not os.path.exists(path):
        return
    if name.parts and not any(name in each.parents for each in taken):
        yield name, path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            yield from _around(name / entry.name, entry, taken)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
