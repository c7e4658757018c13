"""Accepting a sandbox's connections, and passing each to its gateway."""

import os
import selectors
import socket
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keiyaku.sandbox.network.gateway import Gateway

LOOK_SECONDS = 1
# The process can hand out sockets too, and must not use up our descriptors that way.
MOST_SOCKETS = 128


class Listeners:
    """One thread, which starts when it is told where to listen."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._selector = selectors.DefaultSelector()
        self._owners: dict[socket.socket, int] = {}  # The process whose loopback each is on.
        self._ports: Sequence[int] = ()
        self._stop, stopped = socket.socketpair()
        self._selector.register(stopped, selectors.EVENT_READ, None)
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def listen_here(self) -> int:
        """Serve the proxy on this machine's own loopback. Returns the port."""
        server = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._watch(server, partial(self._accept, self._gateway.serve_proxy))
        self._thread.start()
        return int(server.getsockname()[1])

    def collect_at(self, path: Path, ports: Sequence[int]) -> None:
        """Serve the sockets that sandboxes hand out at `path`. The first port is the proxy's."""
        self._ports = ports
        server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            # The whole path may be longer than a socket's name can be.
            server.bind(f"/proc/self/fd/{directory}/{path.name}")
        finally:
            os.close(directory)
        server.listen()
        self._watch(server, partial(self._accept, self._greet))
        self._thread.start()

    def close(self) -> None:
        self._stop.close()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            for key, _ in self._selector.select(LOOK_SECONDS):
                if key.data is None:
                    self._drop_all()
                    return
                with suppress(OSError):  # That connection has failed. The others go on.
                    key.data(key.fileobj)
            self._drop_ended()

    def _accept(self, serve: Callable[[socket.socket], None], server: socket.socket) -> None:
        connection, _ = server.accept()
        connection.setblocking(True)
        serve(connection)

    def _greet(self, connection: socket.socket) -> None:
        self._drop_ended()
        if len(self._selector.get_map()) > MOST_SOCKETS:
            connection.close()
            return
        self._watch(connection, self._receive)

    def _receive(self, connection: socket.socket) -> None:
        message, descriptors, _, _ = socket.recv_fds(connection, 8, 1)
        if not descriptors:
            self._drop(connection)
            return
        allowed = {str(port).encode(): port for port in self._ports}
        if message not in allowed or len(self._owners) >= MOST_SOCKETS:
            for descriptor in descriptors:
                os.close(descriptor)
            return
        try:
            server = socket.socket(fileno=descriptors[0])
        except OSError:  # It is no socket.
            os.close(descriptors[0])
            return
        server.set_inheritable(False)
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self._owners[server] = struct.unpack("3i", peer)[0]
        port = allowed[message]
        if port == self._ports[0]:
            self._watch(server, partial(self._accept, self._gateway.serve_proxy))
        else:
            self._watch(server, partial(self._accept, partial(self._gateway.serve_port, port)))

    def _watch(self, watched: socket.socket, on_ready: Callable[[socket.socket], None]) -> None:
        watched.setblocking(False)
        self._selector.register(watched, selectors.EVENT_READ, on_ready)

    def _drop_ended(self) -> None:
        """A listening socket would keep the network of a sandbox alive after its last process."""
        for server, pid in list(self._owners.items()):
            if not os.path.exists(f"/proc/{pid}"):
                del self._owners[server]
                self._drop(server)

    def _drop(self, watched: socket.socket) -> None:
        self._selector.unregister(watched)
        watched.close()

    def _drop_all(self) -> None:
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            self._drop(key.fileobj)
        self._selector.close()
