"""The untracked files that `.worktreeinclude` names, which every checkout gets a copy of."""

import hashlib
import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.git.checkout import copy_untracked, untracked
from keiyaku.sandbox.exposure import Exposure
from keiyaku.system import notes
from keiyaku.system.files import sha256_of
from keiyaku.world import World

INCLUDE = ".worktreeinclude"
# Stamps are coarse, so a file that has only just changed could change again and keep its stamp.
SETTLED_NS = 2 * 10**9


def names(world: World) -> list[str]:
    return untracked(world.root, world.root / INCLUDE)


def copy(world: World, directory: Path, chosen: Sequence[str]) -> tuple[str, ...]:
    """Returns the names of those that were copied."""
    if not chosen:
        return ()
    return copy_untracked(world.root, chosen, directory, Exposure(world).resolve)


def sizes(world: World) -> list[int]:
    found = []
    for name in names(world):
        with suppress(OSError):
            found.append(os.stat(world.root / name).st_size)
    return found


def settled_stamp(status: os.stat_result) -> str:
    """A text that changes whenever the file does. Empty if it changed too lately for that."""
    if time.time_ns() - status.st_ctime_ns <= SETTLED_NS:
        return ""
    return f"{status.st_dev} {status.st_ino} {status.st_ctime_ns} {status.st_size}"


def fingerprints(world: World) -> dict[str, str]:
    """For each file, a text that changes whenever its copy would. A file is read only once."""
    listed = names(world)
    if not listed:
        return {}
    note = world.state / "included"
    known = notes.read(note, dict[str, str]) or {}
    settled = {}
    found = {}
    exposure = Exposure(world)
    for name in listed:
        path = f"{world.root}/{name}"
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                if not os.path.isfile(path) or not exposure.resolve(Path(path)):
                    found[name] = os.readlink(path)
                    continue
                status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                continue
            stamp = settled_stamp(status)
            content = known.get(stamp) or sha256_of(Path(path))
            if stamp:
                settled[stamp] = content
            found[name] = f"{status.st_mode}\0{content}"
    if settled != known:
        with suppress(OSError):
            notes.write(note, settled)
    return found


def digest_of(files: Mapping[str, str]) -> str:
    """Stored runs are found by this, so it must stay as it is."""
    digest = hashlib.sha256()
    for name, fingerprint in files.items():
        digest.update(os.fsencode(f"{name}\0{fingerprint}\0"))
    return digest.hexdigest()
