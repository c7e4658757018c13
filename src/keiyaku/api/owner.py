"""A scope that owns runs: when it closes, or its process dies, they stop."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from msgspec import Struct

from keiyaku.api.akuma_operations import AkumaOperations
from keiyaku.api.operation import Session
from keiyaku.errors import Refused
from keiyaku.system.locks import Lock
from keiyaku.world import World


class _Ownership(Struct, frozen=True):
    """A Host's lock in one World, and the session through which its runs there are stopped."""

    lock: Lock
    session: Session


class Host:
    """Owns the runs started with `host=`, in any World. Supervisors watch a lock that it holds."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._closed = False
        self._worlds: dict[World, _Ownership] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop its runs, and return once their processes are gone."""
        with self._guard:
            self._closed = True
            ownerships = list(self._worlds.values())
            self._worlds.clear()
        # Every lock goes first, so that the runs of all Worlds begin to stop at once.
        for ownership in ownerships:
            ownership.lock.path.unlink(missing_ok=True)
            ownership.lock.release()
        for ownership in ownerships:
            AkumaOperations(ownership.session).close_host(str(ownership.lock.path))

    @contextmanager
    def owning(self, session: Session) -> Iterator[str]:
        """The name to send with a message. The Host does not close while that is being stored."""
        with self._guard:
            if self._closed:
                raise Refused("host-closed", "this host has closed", "open another Host")
            if session.world not in self._worlds:
                self._worlds[session.world] = _Ownership(_take_lock(session), session)
            yield str(self._worlds[session.world].lock.path)


def _take_lock(session: Session) -> Lock:
    # Inside a worker, the mailbox is the one directory that supervisors see too.
    directory = session.mailbox or session.world.state / "akuma" / "hosts"
    return Lock(directory.resolve() / f"{os.urandom(8).hex()}.host").__enter__()
