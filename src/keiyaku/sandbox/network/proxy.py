"""Serving one connection to the proxy: a tunnel, a plain request, or a request on a route."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from keiyaku.sandbox.network import messages, resolver, targets, user_proxy
from keiyaku.sandbox.network.access import Access, Refusal
from keiyaku.sandbox.network.addresses import Address
from keiyaku.sandbox.network.injection import Injection
from keiyaku.sandbox.network.messages import Head, Request
from keiyaku.sandbox.network.streams import GREETING_SECONDS, Connection, Stream
from keiyaku.sandbox.network.targets import Target
from keiyaku.sandbox.network.user_proxy import UserProxy
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from ssl import SSLContext

_URL = lazy_pattern(r"(?i)(https?)://([^/?#@]+)([/?].*)?")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
# Many clients show only the status line of an answer to CONNECT.
_FORBIDDEN = "403 Forbidden by the sandbox"


class Declined(Exception):
    """The proxy answers the request itself."""

    def __init__(self, status: str, text: str) -> None:
        self.status = status
        self.text = text


class Proxy:
    def __init__(
        self, access: Access, user_env: Mapping[str, str], on_refusal: Callable[[Refusal], None]
    ) -> None:
        self._access = access
        self._user_env = user_env
        self._on_refusal = on_refusal
        self._routes: dict[str, Injection] = {}  # By the first part of their paths.
        self._own_port: int | None = None
        self._tls_context: SSLContext | None = None

    def add_route(self, own_port: int, injection: Injection) -> None:
        self._own_port = own_port
        self._routes[injection.prefix] = injection

    def serve(self, connection: Connection) -> None:
        client = connection.client
        client.raw.settimeout(GREETING_SECONDS)
        try:
            request = messages.read_request(client)
            # An agent that ignores NO_PROXY asks the proxy for a tunnel to its route.
            is_tunnel = request.method == "CONNECT"
            if is_tunnel and self._is_itself(targets.from_authority(request.resource)):
                client.write(_ESTABLISHED)
                request = messages.read_request(client)
            if request.method == "CONNECT":
                self._tunnel(connection, targets.from_authority(request.resource))
            elif request.resource.startswith("/"):
                self._follow_route(connection, request, request.resource)
            else:
                self._forward(connection, request)
        except ValueError as error:
            messages.answer(client, "400 Bad Request", f"the proxy cannot read this: {error}")
        except Declined as declined:
            messages.answer(client, declined.status, declined.text)

    def _tunnel(self, connection: Connection, target: Target) -> None:
        scheme = "https"
        if target.port == targets.DEFAULT_PORTS["http"]:  # Node's fetch tunnels plain HTTP too.
            scheme = "http"
        found, via = self._judge(scheme, target)
        try:
            server = self._reach(connection, target, found, via)
        except (OSError, ValueError) as error:
            raise _unreachable(target, via, error) from None
        connection.client.write(_ESTABLISHED)
        connection.tunnel(server)

    def _forward(self, connection: Connection, request: Request) -> None:
        url = _URL.fullmatch(request.resource)
        if not url:
            raise ValueError("it names no HTTP URL")
        scheme = url[1].lower()
        target = targets.from_authority(url[2], targets.DEFAULT_PORTS[scheme])
        path = "/" + (url[3] or "").removeprefix("/")
        if self._is_itself(target):
            self._follow_route(connection, request, path)
            return
        found, via = self._judge(scheme, target)
        host = str(target).removesuffix(f":{targets.DEFAULT_PORTS[scheme]}")
        head = request.onward(_resource(scheme, host, path, via), host)
        self._send(connection, scheme, target, found, via, head, request.length)

    def _follow_route(self, connection: Connection, request: Request, local_path: str) -> None:
        first_part = re.split("[/?]", local_path)[1]
        route = self._routes.get(f"/{first_part}")
        if route is None:
            raise Declined("404 Not Found", "this is a sandbox's proxy, and it has no such route")
        objection = route.objection(request, local_path)
        if objection:
            raise Declined(_FORBIDDEN, objection)
        found = resolver.resolve(route.target)
        via = self._user_proxy(route.scheme, route.target, found)
        resource = _resource(route.scheme, route.host_header, route.remote_path(local_path), via)
        head = route.with_real_key(request.onward(resource, route.host_header))
        self._send(connection, route.scheme, route.target, found, via, head, request.length)

    def _is_itself(self, target: Target) -> bool:
        return target.is_loopback and target.port == self._own_port

    def _judge(self, scheme: str, target: Target) -> tuple[list[Address], UserProxy | None]:
        """The addresses that may be connected to, and the user's proxy if that applies."""
        refusal = self._access.by_name(target)
        if refusal:
            raise self._refuse(refusal)
        found = resolver.resolve(target)
        own = resolver.own_among(found)
        permitted = []
        for address in found:
            verdict = self._access.by_address(target, address, own)
            if verdict is None:
                permitted.append(address)
            elif refusal is None or not refusal.allow:
                refusal = verdict
        via = self._user_proxy(scheme, target, found)
        # The user's proxy resolves the name again, and may pick any of its addresses.
        if refusal and (via or not permitted):
            raise self._refuse(refusal)
        return permitted, via

    def _refuse(self, refusal: Refusal) -> Declined:
        self._on_refusal(refusal)
        return Declined(_FORBIDDEN, str(refusal))

    def _user_proxy(
        self, scheme: str, target: Target, found: Sequence[Address]
    ) -> UserProxy | None:
        try:
            return user_proxy.choose(self._user_env, scheme, target, found)
        except ValueError as error:
            raise _unreachable(target, None, error) from None

    def _send(
        self,
        connection: Connection,
        scheme: str,
        target: Target,
        found: Sequence[Address],
        via: UserProxy | None,
        head: Head,
        length: int | None,
    ) -> None:
        try:
            if via and _takes_whole_url(scheme, via):
                server = self._reach_proxy(connection, via)
                head = via.with_login(head)
            else:
                server = self._reach(connection, target, found, via)
            if scheme == "https":
                server = self._secure(server, target)
        except (OSError, ValueError) as error:
            raise _unreachable(target, via, error) from None
        messages.exchange(connection, server, head, length)

    def _reach(
        self,
        connection: Connection,
        target: Target,
        found: Sequence[Address],
        via: UserProxy | None,
    ) -> Stream:
        if via is None:
            return connection.dial(found, target.port)
        stream = self._reach_proxy(connection, via)
        via.open_tunnel(stream, target)
        return stream

    def _reach_proxy(self, connection: Connection, via: UserProxy) -> Stream:
        stream = connection.dial(resolver.resolve(via.target), via.target.port)
        if via.scheme == "https":
            return self._secure(stream, via.target)
        return stream

    def _secure(self, stream: Stream, target: Target) -> Stream:
        from keiyaku.sandbox.network import tls

        if self._tls_context is None:
            self._tls_context = tls.context_for(self._user_env)
        return tls.TlsStream(stream, self._tls_context, target.host)


def _takes_whole_url(scheme: str, via: UserProxy) -> bool:
    """Many proxies give tunnels only to port 443, so plain HTTP goes to them as a request."""
    return scheme == "http" and via.speaks_http


def _resource(scheme: str, host: str, path: str, via: UserProxy | None) -> str:
    if via and _takes_whole_url(scheme, via):
        return f"http://{host}{path}"
    return path


def _unreachable(target: Target, via: UserProxy | None, error: Exception) -> Declined:
    where = str(target)
    if via:
        where += f" through your proxy at {via.target}"
    return Declined("502 Bad Gateway", f"cannot reach {where}: {error}")
