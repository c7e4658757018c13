"""One sandbox's connections to the outside. The back end accepts them, and passes them here."""

import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from keiyaku.sandbox.model import Network


class Route(Struct, frozen=True):
    """A model's endpoint as an agent is told of it. The real key is added on the way out."""

    url: str
    key: str


class Gateway:
    def __init__(self, network: Network, user_env: Mapping[str, str]) -> None:
        self.network = network
        endpoints = [urlsplit(url) for url in network.endpoints]
        local = [url.port for url in endpoints if url.hostname in ("localhost", "127.0.0.1")]
        # The ports of this machine's loopback that the sandbox finds on its own.
        self.machine_ports = sorted({*network.ports, *filter(None, local)})

    def variables(self, proxy_port: int | None) -> dict[str, str]:
        """What points programs at the proxy."""
        return {}

    def inject(self, proxy_port: int, url: str, key: str) -> Route:
        """A route to `url` through the proxy, with a stand-in for `key`."""
        raise NotImplementedError

    def serve_proxy(self, connection: socket.socket) -> None:
        """Take over a connection to the proxy. This returns at once."""
        connection.close()

    def serve_port(self, port: int, connection: socket.socket) -> None:
        """Take over a connection to one of `machine_ports`. This returns at once."""
        other = socket.create_connection(("127.0.0.1", port))
        for pair in ((connection, other), (other, connection)):
            threading.Thread(target=_pump, args=pair, daemon=True).start()

    def close(self) -> None:
        """End every connection."""


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
