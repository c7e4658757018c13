"""What running checks share out among themselves, across all of the user's processes."""

import socket
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from keiyaku.errors import Fault
from keiyaku.system.bounded import Cancelled
from keiyaku.system.locks import Lock
from keiyaku.system.progress import Progress, silent

LOOK_SECONDS = 0.02
# Below the ports that the kernel gives to outgoing connections, which could take one meanwhile.
PORTS = range(20000, 32000)


@contextmanager
def slot(
    home: Path, count: int, cancelled: Callable[[], bool], progress: Progress = silent
) -> Iterator[None]:
    held = _wait_for_slot(home, count, cancelled, progress)
    try:
        yield
    finally:
        held.release()


@contextmanager
def port(home: Path) -> Iterator[int]:
    """Free now, and given to no other check, even before this one listens on it."""
    first = zlib.crc32(bytes(home)) % len(PORTS)  # Users cannot see each other's locks.
    for number in (*PORTS[first:], *PORTS[:first]):
        lock = _lock(home, f"port-{number}")
        try:
            if lock.try_acquire() and _is_free(number):
                yield number
                return
        finally:
            lock.release()
    raise Fault("no-port", f"no port from {PORTS[0]} to {PORTS[-1]} is free for a check")


def _wait_for_slot(
    home: Path, count: int, cancelled: Callable[[], bool], progress: Progress
) -> Lock:
    locks = [_lock(home, f"slot-{number}") for number in range(count)]
    has_said_so = False
    while True:
        for lock in locks:
            if lock.try_acquire():
                return lock
        if cancelled():
            raise Cancelled
        if not has_said_so:
            progress(f"waiting for another check to end, since parallelChecks is {count}")
            has_said_so = True
        time.sleep(LOOK_SECONDS)


def _lock(home: Path, name: str) -> Lock:
    return Lock(home / "scratch/slots" / name)  # No sandbox shows it, so none can hold it.


def _is_free(number: int) -> bool:
    with socket.socket() as trial:
        try:
            trial.bind(("", number))
        except OSError:
            return False
    return True
