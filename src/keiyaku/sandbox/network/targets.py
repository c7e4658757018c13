"""The host and port that a process asks for, and the patterns that name them in settings."""

from urllib.parse import urlsplit

from msgspec import Struct

from keiyaku.sandbox.network import addresses
from keiyaku.sandbox.network.addresses import Address
from keiyaku.system.patterns import lazy_pattern

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_NAME = lazy_pattern(r"[a-z0-9_][a-z0-9_.-]{0,252}")
_AUTHORITY = lazy_pattern(r"(?:\[([^\]]+)\]|([^:]+))(?::([0-9]{1,5}))?")


class Target(Struct, frozen=True):
    host: str  # In lower case with no final dot, or an address in its usual form.
    port: int

    def __str__(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"

    @property
    def address(self) -> Address | None:
        return addresses.numeric(self.host)

    @property
    def is_loopback(self) -> bool:
        """Whether its very spelling says so. A connection to 0.0.0.0 arrives there too."""
        address = self.address
        if address is None:
            return self.host == "localhost" or self.host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified


def canonical(host: str) -> str:
    """One spelling for each host. Raises ValueError for what is no host."""
    name = host.lower().removesuffix(".")
    address = addresses.numeric(name)
    if address is not None:
        return str(address).partition("%")[0]
    if not name.isascii():
        name = name.encode("idna").decode()
    if not _NAME.fullmatch(name) or ".." in name:
        raise ValueError(f"{host!r} is not a host")
    return name


def from_authority(text: str, default_port: int | None = None) -> Target:
    host, port = _split(text)
    if port is None:
        port = default_port
    if port is None or not 0 < port < 1 << 16:
        raise ValueError(f"{text!r} names no port from 1 to 65535")
    return Target(canonical(host), port)


def from_url(url: str) -> Target:
    parts = urlsplit(url)
    return from_authority(parts.netloc.rpartition("@")[2], DEFAULT_PORTS.get(parts.scheme))


def matches(pattern: str, target: Target) -> bool:
    """A pattern is a host or `*.example.com`, with an optional `:port`. A bad one matches none."""
    try:
        host, port = _split(pattern)
        if port not in (None, target.port):
            return False
        if host.startswith("*."):
            return target.address is None and target.host.endswith("." + canonical(host[2:]))
        return canonical(host) == target.host
    except ValueError:
        return False


def _split(text: str) -> tuple[str, int | None]:
    if text.count(":") > 1 and not text.startswith("["):  # An IPv6 address, with no port.
        return text, None
    found = _AUTHORITY.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r} is not a host and port")
    host = found[1] or found[2]
    if found[3] is None:
        return host, None
    return host, int(found[3])
