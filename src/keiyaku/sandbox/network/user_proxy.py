"""The user's own proxy: when it applies, and how to ask it for a tunnel.

Its URL may hold a password, so no message here quotes that.
"""

import re
from binascii import b2a_base64
from collections.abc import Mapping, Sequence
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import Struct

from keiyaku.sandbox.network import messages, targets
from keiyaku.sandbox.network.addresses import Address
from keiyaku.sandbox.network.messages import Head
from keiyaku.sandbox.network.streams import Stream
from keiyaku.sandbox.network.targets import Target

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks": 1080, "socks5": 1080, "socks5h": 1080}

# The numbers of RFC 1928 and RFC 1929.
_SOCKS = 5
_NO_LOGIN = 0
_PASSWORD = 2
_PASSWORD_VERSION = 1
_CONNECT = 1
_IPV4 = 1
_NAME = 3
_IPV6 = 4


class UserProxy(Struct, frozen=True):
    scheme: str
    target: Target
    user: bytes
    password: bytes

    @property
    def speaks_http(self) -> bool:
        return self.scheme in ("http", "https")

    def with_login(self, head: Head) -> Head:
        if not self.user and not self.password:
            return head
        login = b2a_base64(self.user + b":" + self.password, newline=False).decode()
        return head.with_header("Proxy-Authorization", f"Basic {login}")

    def open_tunnel(self, stream: Stream, target: Target) -> None:
        if not self.speaks_http:
            self._log_in_to_socks(stream)
            _connect_by_socks(stream, target)
            return
        head = Head(f"CONNECT {target} HTTP/1.1", [("Host", str(target))])
        stream.write(self.with_login(head).encode())
        status = messages.status_of(messages.read_head(stream))
        if not 200 <= status < 300:
            raise ConnectionError(f"it answered {status}")

    def _log_in_to_socks(self, stream: Stream) -> None:
        methods = [_NO_LOGIN]
        if self.user:
            methods.append(_PASSWORD)
        stream.write(bytes([_SOCKS]) + _counted(bytes(methods)))
        _, method = stream.read_exactly(2)
        if method not in methods:
            raise ConnectionError("it wants a login of another kind")
        if method == _PASSWORD:
            stream.write(bytes([_PASSWORD_VERSION]) + _counted(self.user) + _counted(self.password))
            _, status = stream.read_exactly(2)
            if status != 0:
                raise ConnectionError("it refused the login")


def choose(
    env: Mapping[str, str], scheme: str, target: Target, found: Sequence[Address]
) -> UserProxy | None:
    """The proxy for a URL of this scheme. `found` holds the addresses of `target`, if any."""
    if found and all(address.is_loopback for address in found):
        return None
    exceptions = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if any(_excepts(entry, target, found) for entry in re.findall(r"[^,\s]+", exceptions)):
        return None
    for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if env.get(name):
            return _parse(name, env[name].strip())
    return None


def _parse(name: str, url: str) -> UserProxy:
    if "://" not in url:
        url = f"http://{url}"
    try:
        parts = urlsplit(url)
        authority = parts.netloc.rpartition("@")[2]
        target = targets.from_authority(authority, _DEFAULT_PORTS[parts.scheme])
    except (KeyError, ValueError):
        raise ValueError(f"${name} is not the URL of an HTTP, HTTPS or SOCKS5 proxy") from None
    user = unquote_to_bytes(parts.username or "")
    return UserProxy(parts.scheme, target, user, unquote_to_bytes(parts.password or ""))


def _excepts(entry: str, target: Target, found: Sequence[Address]) -> bool:
    """As in curl and Go, a name stands for the names beneath it too."""
    if entry == "*":
        return True
    try:
        network = ip_network(entry, strict=False)
    except ValueError:
        name = entry.lstrip("*.")
        return targets.matches(name, target) or targets.matches(f"*.{name}", target)
    return any(address in network for address in found)


def _connect_by_socks(stream: Stream, target: Target) -> None:
    address = target.address
    if address is None:
        where = bytes([_NAME]) + _counted(target.host.encode())
    elif address.version == 4:
        where = bytes([_IPV4]) + address.packed
    else:
        where = bytes([_IPV6]) + address.packed
    stream.write(bytes([_SOCKS, _CONNECT, 0]) + where + target.port.to_bytes(2))
    _, status, _, kind = stream.read_exactly(4)
    if status != 0:
        raise ConnectionError(f"it answered with SOCKS error {status}")
    # The answer ends with the address and port that the proxy connects from.
    if kind == _IPV4:
        length = 4
    elif kind == _IPV6:
        length = 16
    else:
        (length,) = stream.read_exactly(1)
    stream.read_exactly(length + 2)


def _counted(data: bytes) -> bytes:
    return bytes([len(data)]) + data
