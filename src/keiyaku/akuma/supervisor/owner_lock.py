"""A host is open for as long as some process holds the `flock` on its file."""

import fcntl
import os


def is_open(host: str) -> bool:
    return not _is_free(host, fcntl.LOCK_NB)


def outlive(host: str) -> None:
    """Return once the host has closed or died."""
    _is_free(host, 0)


def _is_free(host: str, flags: int) -> bool:
    try:  # A worker may have named the file, and a FIFO would hold up a plain `open` for ever.
        fd = os.open(host, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    except OSError:
        return True
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | flags)
    except BlockingIOError:
        return False
    finally:
        os.close(fd)
    return True
