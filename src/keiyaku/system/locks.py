"""File locks. The kernel frees one when its holder dies, so holding one means being alive."""

import fcntl
import os
from pathlib import Path
from typing import Self


class Lock:
    """An exclusive `flock`. As a context manager it waits for its turn."""

    def __init__(self, path: Path, inherited: int | None = None) -> None:
        self.path = path
        self._fd = inherited

    def fileno(self) -> int:
        """A child that inherits this descriptor holds the lock too, until it closes it."""
        assert self._fd is not None
        return self._fd

    def try_acquire(self) -> bool:
        fd = self._open()
        while not _try(fd, fcntl.LOCK_EX):
            # `is_held` takes a shared lock for a moment. Such a look is no holder: wait it out.
            if not _try(fd, fcntl.LOCK_SH):
                os.close(fd)
                return False
            fcntl.flock(fd, fcntl.LOCK_UN)
        self._fd = fd
        return True

    def try_acquire_now(self) -> bool:
        """For a lock that its users `share`. It fails while any of them has it."""
        self._fd = self._open()
        if not _try(self._fd, fcntl.LOCK_EX):
            self.release()
        return self._fd is not None

    def share(self) -> None:
        """Hold it together with any others who share it."""
        self._fd = self._open()
        fcntl.flock(self._fd, fcntl.LOCK_SH)

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def __enter__(self) -> Self:
        self._fd = self._open()
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _open(self) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)


def is_held(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def _try(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
