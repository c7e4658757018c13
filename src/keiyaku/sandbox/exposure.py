"""When workers could write the user's checkouts, and so which links there may be a worker's.

The kernel stamps a link when it is made or renamed, and no process can set that stamp back.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, msgpack

from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.world import World

MOST_LINKS = 40  # As many as Linux follows in one path.
_STILL_OPEN = sys.maxsize


class _Period(Struct, frozen=True):
    place: bytes
    writable: list[bytes]
    start_ns: int
    end_ns: int = _STILL_OPEN


class Exposure:
    def __init__(self, world: World) -> None:
        self._root = world.root.resolve()
        # A sandbox may start after the periods have been read.
        self._periods = [_Period(b"", [], time.time_ns()), *_read(world)]

    def resolve(self, path: Path) -> Path | None:
        """The real path. None if a link on the way may be a worker's, or if the links loop."""
        real = Path("/")
        pending = list(path.absolute().parts)
        followed = 0
        while pending:
            step = Path(os.path.normpath(real / pending.pop(0)))
            if not step.is_symlink():
                real = step
                continue
            target = step.readlink()  # It is read first, so a swap in between shows in the stamp.
            followed += 1
            if followed > MOST_LINKS or self._may_be_a_workers(step):
                return None
            pending[:0] = target.parts
        return real

    def _may_be_a_workers(self, link: Path) -> bool:
        status = link.lstat()
        for period in self._periods:
            # A copy of the checkout gives the link a new stamp, but may keep its modification time.
            stamps = (status.st_ctime_ns, status.st_mtime_ns)
            if not any(period.start_ns <= stamp <= period.end_ns for stamp in stamps):
                continue
            reach = [str(self._root), *map(os.fsdecode, period.writable)]
            if any(link.is_relative_to(directory) for directory in reach):
                return True
        return False


def begin(world: World, place: Path, writable: Sequence[Path]) -> None:
    with Lock(_file(world).with_suffix(".lock")):
        # The file system's clock lags behind ours, so the start is read from a file.
        clock = _file(world).with_suffix(".clock")
        clock.touch()
        directories = [os.fsencode(path.resolve()) for path in writable]
        period = _Period(os.fsencode(place), directories, clock.stat().st_ctime_ns)
        write_atomically(_file(world), msgpack.encode([*_read(world), period]), 0o600)


def end(world: World, place: Path) -> None:
    with Lock(_file(world).with_suffix(".lock")):
        periods = []
        for period in _read(world):
            if period.place == os.fsencode(place):
                periods.append(_Period(b"", period.writable, period.start_ns, time.time_ns()))
            else:
                periods.append(period)
        write_atomically(_file(world), msgpack.encode(periods), 0o600)


def _read(world: World) -> list[_Period]:
    try:
        return msgpack.decode(_file(world).read_bytes(), type=list[_Period])
    except FileNotFoundError:
        return []


def _file(world: World) -> Path:
    return world.state / "checkout/exposure"
