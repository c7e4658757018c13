"""The owner of a message is an SDK `Host`, whose end stops the turn that the message began.

An owner is named by the path of a file. It is open for as long as some process holds the `flock`
on that file.
"""

import fcntl
import os


def is_open(owner: str) -> bool:
    return not _is_free(owner, fcntl.LOCK_NB)


def wait_until_closed(owner: str) -> None:
    """Return once the owner has closed or died."""
    _is_free(owner, 0)


def _is_free(owner: str, flags: int) -> bool:
    try:
        # A worker may have named the file, and a FIFO would hold up a plain `open` for ever.
        fd = os.open(owner, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    except OSError:
        return True
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | flags)
    except BlockingIOError:
        return False
    finally:
        os.close(fd)
    return True
