"""Private directories that last for one run of a command, and go even if that run is killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held
from keiyaku.world import World


class Scratch:
    """A World's scratch directories. Each has a lock beside it, which is held while it is used."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.root = world.home / "scratch" / world.name

    def list_lock(self) -> Lock:
        """While this is held, no new directory is made."""
        return Lock(self._world.state / "contracts" / "locks" / "scratch")

    @contextmanager
    def directory(self) -> Iterator[Path]:
        directory = self.root / os.urandom(6).hex()
        lock = Lock(directory.with_suffix(".lock"))
        # Otherwise a sweep could find the lock's file after it is made and before it is locked.
        with self.list_lock():
            lock.try_acquire()
        try:
            for abandoned in self.abandoned():
                # What was killed may still be writing there. The next sweep will remove it.
                with suppress(OSError):
                    _discard(abandoned)
            directory.mkdir(mode=0o700)
            (directory / "tmp").mkdir()
            yield directory
        finally:
            try:
                _discard(directory)
            finally:
                lock.release()

    def abandoned(self) -> list[Path]:
        """Those whose users were killed. No name is used twice, so none comes back into use."""
        with self.list_lock():
            locks = self.root.glob("*.lock")
            return [lock.with_suffix("") for lock in locks if not is_held(lock)]

    def any_in_use(self) -> bool:
        return any(is_held(lock) for lock in self.root.glob("*.lock"))


def _discard(directory: Path) -> None:
    remove_tree(directory)
    directory.with_suffix(".lock").unlink(missing_ok=True)
