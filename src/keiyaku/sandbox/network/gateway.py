"""One sandbox's connections to the outside. The back end accepts them, and passes them here."""

import socket
import threading
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from keiyaku.sandbox.model import Network
from keiyaku.sandbox.network import messages, resolver
from keiyaku.sandbox.network.access import Access, Refusal
from keiyaku.sandbox.network.addresses import Address
from keiyaku.sandbox.network.injection import Injection
from keiyaku.sandbox.network.proxy import Proxy
from keiyaku.sandbox.network.streams import Connection, Connections

MOST_REFUSALS = 64

# Each is set in both cases. A program's own variable outranks the proxy in its settings file.
_PROXY_VARIABLES = """
    http_proxy https_proxy all_proxy npm_config_proxy npm_config_https_proxy yarn_http_proxy
    yarn_https_proxy cargo_http_proxy
""".split()
_NO_PROXY_VARIABLES = ("no_proxy", "npm_config_noproxy")
# These are only overridden. pip's outranks NO_PROXY, and Yarn 2 refuses to start with Yarn 1's.
_RARER_PROXY_VARIABLES = """
    pip_proxy yarn_proxy ftp_proxy ws_proxy wss_proxy grpc_proxy npm_config_http_proxy
    global_agent_http_proxy global_agent_https_proxy
""".split()
_LOOPBACK = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"


class Route(Struct, frozen=True):
    """A model's endpoint as an agent is told of it. The real key is added on the way out."""

    url: str
    key: str


class Gateway:
    def __init__(self, network: Network, user_env: Mapping[str, str]) -> None:
        self.network = network
        self._user_env = user_env
        self._access = Access(network)
        # The ports of this machine's loopback that the sandbox finds on its own.
        self.machine_ports = self._access.machine_ports
        self._proxy = Proxy(self._access, user_env, self._remember)
        self._connections = Connections()
        self._refusals: dict[Refusal, bool] = {}  # Oldest first, each with whether it is new.
        self._refusals_lock = threading.Lock()

    def variables(self, proxy_port: int | None) -> dict[str, str]:
        """What points programs at the proxy, in place of the user's own."""
        if proxy_port is None:  # It has this machine's network, and so needs the user's proxy.
            env = self._user_env
            return {name: env[name] for name in env if name.lower() in _PROXY_VARIABLES}
        url = f"http://127.0.0.1:{proxy_port}"
        values = dict.fromkeys(_PROXY_VARIABLES, url)
        values |= dict.fromkeys(_NO_PROXY_VARIABLES, self._no_proxy())
        found = {"NODE_USE_ENV_PROXY": "1"}
        for name, value in values.items():
            found[name] = value
            found[name.upper()] = value
        for name in self._user_env:
            if name.lower() in values:
                found[name] = values[name.lower()]
            elif name.lower() in _RARER_PROXY_VARIABLES:
                found[name] = url
        return found

    def inject(self, proxy_port: int, url: str, key: str) -> Route:
        """A route to `url` through the proxy, with a stand-in for `key`."""
        injection = Injection(url, key)
        self._proxy.add_route(proxy_port, injection)
        return Route(f"http://127.0.0.1:{proxy_port}{injection.local_path}", injection.stand_in)

    def serve_proxy(self, connection: socket.socket) -> None:
        """Take over a connection to the proxy. This returns at once."""
        if self._connections.start(connection, self._proxy.serve):
            return
        busy = messages.own_response("503 Service Unavailable", "too many connections at once")
        with connection, suppress(OSError):
            connection.send(busy, socket.MSG_DONTWAIT)

    def serve_port(self, port: int, connection: socket.socket) -> None:
        """Take over a connection to one of `machine_ports`. This returns at once."""

        def relay(opened: Connection) -> None:
            opened.tunnel(opened.dial(self._addresses_of(port), port))

        if not self._connections.start(connection, relay):
            connection.close()

    def take_refusals(self, output: str = "") -> list[Refusal]:
        """The refusals since the last call, and any earlier ones whose host `output` names."""
        with self._refusals_lock:
            known = self._refusals
            self._refusals = dict.fromkeys(known, False)
        return [each for each, is_new in known.items() if is_new or _names(output, each)]

    def close(self) -> None:
        """End every connection."""
        self._connections.close()

    def _remember(self, refusal: Refusal) -> None:
        with self._refusals_lock:
            self._refusals.pop(refusal, None)
            self._refusals[refusal] = True
            if len(self._refusals) > MOST_REFUSALS:
                del self._refusals[next(iter(self._refusals))]

    def _addresses_of(self, port: int) -> list[Address]:
        found: list[Address] = []
        for endpoint in self._access.endpoints:
            if endpoint.is_loopback and endpoint.port == port:
                found += resolver.resolve(endpoint)
        if port in self.network.ports:
            found += resolver.LOOPBACKS
        return found

    def _no_proxy(self) -> str:
        for endpoint in self._access.endpoints:
            # A private loopback has the machine's ports only at 127.0.0.1 and ::1, so an endpoint
            # at 127.0.0.2 must go through the proxy.
            if endpoint.host.startswith("127.") and endpoint.host != "127.0.0.1":
                return _LOOPBACK
        return f"{_LOOPBACK},127.0.0.0/8"


def _names(output: str, refusal: Refusal) -> bool:
    if refusal.target.is_loopback:  # Many failures name the loopback.
        return str(refusal.target) in output
    return refusal.target.host in output
