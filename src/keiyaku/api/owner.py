"""A scope that owns runs: when it closes, or its process dies, they stop."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from keiyaku.api.akuma_operations import AkumaOperations
from keiyaku.errors import Refused
from keiyaku.system.locks import Lock
from keiyaku.world import World


class Host:
    """Owns the runs started with `host=`, in any World. Supervisors watch a lock that it holds."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._closed = False
        self._held: dict[World, tuple[Lock, AkumaOperations]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop its runs, and return once their processes are gone."""
        with self._guard:
            self._closed = True
            held, self._held = self._held.values(), {}
        for lock, _ in held:
            lock.path.unlink(missing_ok=True)
            lock.release()
        for lock, akumas in held:
            akumas.close_host(str(lock.path))

    @contextmanager
    def owning(self, akumas: AkumaOperations) -> Iterator[str]:
        """The name to send with a message. The host does not close while that is being stored."""
        session = akumas.session
        with self._guard:
            if self._closed:
                raise Refused("host-closed", "this host has closed", "open another Host")
            if session.world not in self._held:
                # The mailbox is the one directory that a worker and supervisors both see.
                directory = (session.mailbox or session.world.state / "akuma" / "hosts").resolve()
                lock = Lock(Path(directory, f"{os.urandom(8).hex()}.host")).__enter__()
                self._held[session.world] = lock, akumas
            yield str(self._held[session.world][0].path)
