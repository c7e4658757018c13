"""What a tree held when we last wrote it, and how to find all that has happened to it since.

The kernel stamps a file whenever its content, mode, links, attributes or times change, and no
process can set that stamp back. So a file with its old inode and stamp is as we left it. The
exception is a file system in memory, which does not stamp a write through `mmap`.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from keiyaku.checks.workspaces.paths import above
from keiyaku.system.files import sha256_of

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder(Struct, array_like=True):
    stamp: int
    mode: int
    files: dict[str, int]  # The stamp of all that is no directory, by name.
    folders: dict[str, "Folder"]


def nothing() -> Folder:
    return Folder(0, 0o700, {}, {})


def stamp_of(status: os.stat_result) -> int:
    return status.st_ino << 128 | status.st_ctime_ns << 64 | status.st_size


def listed(root: Path) -> Folder:
    return _list(str(root), "", nothing(), set())


def relisted(root: Path, old: Folder, written: Collection[str]) -> Folder:
    """A new listing, which uses up the old. Only the way to what was `written` is looked at."""
    for path in written:
        folder, name = _holder(old, path)
        folder.folders.pop(name, None)
    return _list(str(root), "", old, {each for path in written for each in above(path)})


def _list(directory: str, prefix: str, old: Folder, stale: set[str]) -> Folder:
    own = os.lstat(directory)
    new = Folder(stamp_of(own), stat.S_IMODE(own.st_mode), {}, {})
    for name, status, stamp in _entries(directory, own):
        if not stat.S_ISDIR(status.st_mode):
            new.files[name] = stamp
            continue
        known = old.folders.get(name) or nothing()
        if known.stamp != stamp or prefix + name in stale:
            known = _list(f"{directory}/{name}", f"{prefix}{name}/", known, stale)
        new.folders[name] = known
    return new


def _entries(directory: str, own: os.stat_result) -> Iterator[tuple[str, os.stat_result, int]]:
    """Each with its stamp. Where the kernel's does not tell of every write, content is added."""
    is_in_memory = own.st_dev in _devices_in_memory()
    for name, status in _statuses(directory):
        stamp = stamp_of(status)
        if is_in_memory and stat.S_ISREG(status.st_mode):
            with suppress(PermissionError):
                stamp ^= int(sha256_of(Path(directory, name)), 16)
        yield name, status, stamp


@cache
def _devices_in_memory() -> set[int]:
    devices = set()
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            if b" - tmpfs " in line:
                major, minor = line.split()[2].split(b":")
                devices.add(os.makedev(int(major), int(minor)))
    return devices


def _statuses(directory: str) -> list[tuple[str, os.stat_result]]:
    descriptor = os.open(directory, _DIRECTORY)
    try:
        return [(name, os.lstat(name, dir_fd=descriptor)) for name in os.listdir(descriptor)]
    finally:
        os.close(descriptor)


class Sweep:
    """Takes out of a tree all that is not as its listing has it."""

    def __init__(self, root: Path, listing: Folder, discard: Callable[[Path], None]) -> None:
        self.missing: list[str] = []  # Listed, and no longer there.
        self.removed: list[str] = []
        self._discard = discard
        self._sweep(str(root), "", listing, root.lstat())

    def _sweep(self, directory: str, prefix: str, folder: Folder, own: os.stat_result) -> None:
        is_touched = stamp_of(own) != folder.stamp
        if is_touched:
            _wipe_attributes(directory)
        files = folder.files
        kept = set()
        for name, status, stamp in _entries(directory, own):
            if files.get(name) == stamp:
                kept.add(name)
            elif name in folder.folders and stat.S_ISDIR(status.st_mode):
                kept.add(name)
                self._sweep(f"{directory}/{name}", f"{prefix}{name}/", folder.folders[name], status)
            else:
                self._discard(Path(directory, name))
                self.removed.append(prefix + name)
        if len(kept) < len(files) + len(folder.folders):
            lost = (files.keys() | folder.folders.keys()) - kept
            self.missing += [prefix + name for name in lost]
        if is_touched:
            os.chmod(directory, folder.mode)
            os.utime(directory)
            self.removed.append(f"{prefix}.")  # So that it is listed anew.


def _wipe_attributes(directory: str) -> None:
    """They can hold data, and a default ACL would change the modes of the files that we write."""
    os.chmod(directory, 0o700)
    if sys.platform == "linux":
        with suppress(OSError):  # Some file systems have none.
            for name in os.listxattr(directory):
                if not name.startswith("security."):
                    os.removexattr(directory, name)


def differences(old: Folder, new: Folder, prefix: str = "") -> Iterator[str]:
    """The outermost paths that were added, changed or removed."""
    for name in {*old.files, *old.folders, *new.files, *new.folders}:
        if name in old.folders and name in new.folders:
            yield from differences(old.folders[name], new.folders[name], f"{prefix}{name}/")
        elif name not in old.files or old.files[name] != new.files.get(name):
            yield prefix + name


def files_in(folder: Folder, prefix: str = "") -> Iterator[str]:
    for name in folder.files:
        yield prefix + name
    for name, inner in folder.folders.items():
        yield from files_in(inner, f"{prefix}{name}/")


def holds(root: Folder, path: str) -> bool:
    folder, name = _holder(root, path)
    return name in folder.files or name in folder.folders


def _holder(folder: Folder, path: str) -> tuple[Folder, str]:
    *directories, name = path.split("/")
    for directory in directories:
        folder = folder.folders.get(directory) or nothing()
    return folder, name


def let_clock_move(file: Path) -> None:
    """Stamps are coarse. A change in the same tick as our last write would go unseen."""
    file.touch()
    last = file.stat().st_ctime_ns
    while True:
        file.touch()
        if file.stat().st_ctime_ns != last:
            return
        time.sleep(0.001)
