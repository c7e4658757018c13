"""Waking other processes without a daemon: a directory that holds one FIFO for each listener.

A ring carries no message. Listen first, then look at the stored state, then wait, and no
change can fall between the look and the wait.

Some file systems have no FIFOs, such as a Windows drive under WSL. There the listeners share one
plain file, which each ring rewrites, and they poll it.
"""

import errno
import os
import select
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from keiyaku.errors import Fault
from keiyaku.system.units import Deadline

POLL_SECONDS = 0.05
HOW_TO_GET_FIFOS = "set KEIYAKU_HOME to a directory on a Linux file system, such as ~/.keiyaku"
_NO_FIFOS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)


class _Fifo:
    def __init__(self, unnamed: Path) -> None:
        # `ring` removes a FIFO that nobody reads, so it gets its name only once it is open.
        self._fd = os.open(unnamed, os.O_RDWR | os.O_NONBLOCK)
        self._path = unnamed.rename(unnamed.with_name(unnamed.name.removeprefix(".")))

    def wait(self, timeout: float | None) -> bool:
        poller = select.poll()
        poller.register(self._fd, select.POLLIN)
        milliseconds = None
        if timeout is not None:
            milliseconds = max(timeout, 0) * 1000
        if not poller.poll(milliseconds):
            return False
        os.read(self._fd, 1 << 16)
        return True

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._fd)


class _PolledFile:
    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._seen = self._content()

    def wait(self, timeout: float | None) -> bool:
        deadline = Deadline(timeout)
        while self._content() == self._seen:
            if deadline.passed:
                return False
            time.sleep(deadline.left(POLL_SECONDS))
        self._seen = self._content()
        return True

    def close(self) -> None:
        os.close(self._fd)

    def _content(self) -> bytes:
        return os.pread(self._fd, 64, 0)


class Listener:
    def __init__(self, bell: Path) -> None:
        bell.mkdir(parents=True, exist_ok=True)
        unnamed = bell / f".{os.urandom(8).hex()}"
        self._ear: _Fifo | _PolledFile
        if _make_fifo(unnamed):
            self._ear = _Fifo(unnamed)
        else:
            self._ear = _PolledFile(bell / "polled")

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the bell rang since the last wait, waiting up to `timeout` seconds for it."""
        return self._ear.wait(timeout)

    def close(self) -> None:
        self._ear.close()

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
        os.write(fd, os.urandom(8))  # Those who poll need it to differ from the last ring.
    os.close(fd)


def can_make_fifos(directory: Path) -> bool:
    """Whether the file system that holds this directory, or would hold it, has FIFOs."""
    existing = next(path for path in (directory, *directory.parents) if path.is_dir())
    trial = existing / f".keiyaku-fifo-{os.urandom(8).hex()}"
    made = _make_fifo(trial)
    trial.unlink(missing_ok=True)
    return made


def require_fifos(home: Path) -> None:
    """A worker's mailbox is in the Keiyaku home, and cannot do without them."""
    if not can_make_fifos(home):
        message = f"the file system of {home} refuses mkfifo, so no worker can start"
        raise Fault("no-fifos", message, HOW_TO_GET_FIFOS)


def _make_fifo(path: Path) -> bool:
    try:
        os.mkfifo(path, 0o600)
    except OSError as error:
        if error.errno in _NO_FIFOS:
            return False
        raise
    return True
