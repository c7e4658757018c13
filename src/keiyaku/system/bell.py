"""Waking other processes without a daemon: a directory that holds one FIFO for each listener.

A ring carries no message. Listen first, then look at the stored state, then wait, and no
change can fall between the look and the wait.
"""

import errno
import os
import select
from contextlib import suppress
from pathlib import Path
from typing import Self


class Listener:
    def __init__(self, bell: Path) -> None:
        bell.mkdir(parents=True, exist_ok=True)
        self._path = bell / os.urandom(8).hex()
        # `ring` removes a FIFO that nobody reads, so it gets its name only once it is open.
        unnamed = bell / f".{self._path.name}"
        os.mkfifo(unnamed, 0o600)
        self._fd = os.open(unnamed, os.O_RDWR | os.O_NONBLOCK)
        unnamed.rename(self._path)

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the bell rang since the last wait, waiting up to `timeout` seconds for it."""
        poller = select.poll()
        poller.register(self._fd, select.POLLIN)
        milliseconds = None
        if timeout is not None:
            milliseconds = max(timeout, 0) * 1000
        if not poller.poll(milliseconds):
            return False
        os.read(self._fd, 1 << 16)
        return True

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def ring(bell: Path) -> None:
    with suppress(FileNotFoundError):
        for name in os.listdir(bell):
            if not name.startswith("."):
                _wake(bell / name)


def _wake(fifo: Path) -> None:
    try:
        fd = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its listener died.
            fifo.unlink(missing_ok=True)
        return
    # A full pipe has been rung already, and a closed one has stopped listening.
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(fd, b"!")
    os.close(fd)
