"""Which addresses a sandbox may connect to. Nothing here touches the network."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

Address = IPv4Address | IPv6Address

# Whose address it is. A `forbidden` one is link-local, multicast, unspecified or reserved, or a
# cloud's metadata service, which hands the machine's credentials to whoever asks.
Zone = Literal["public", "private", "own", "forbidden"]

HTTPS_PORT = 443  # A company's package index is on a private address, at this port.

_FORBIDDEN = """
    0.0.0.0/8 169.254.0.0/16 224.0.0.0/4 240.0.0.0/4 ::/128 fe80::/10 ff00::/8
    100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128
    fd00:c1::a9fe:a9fe/128 fd00:a9fe:a9fe::1/128 fd00:42::42/128
""".split()
_PRIVATE = """
    10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15
    192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32
""".split()
_FORBIDDEN_NETWORKS = [ip_network(text) for text in _FORBIDDEN]
_PRIVATE_NETWORKS = [ip_network(text) for text in _PRIVATE]
_GLOBAL_IPV6 = ip_network("2000::/3")
# The last 32 bits are an IPv4 address: mapped, compatible, translated, and NAT64's own prefix.
_ENDING_IN_IPV4 = [
    ip_network(text) for text in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")
]
_LOCAL_NAT64 = ip_network("64:ff9b:1::/48")
_STRICTEST_FIRST: tuple[Zone, ...] = ("forbidden", "own", "private", "public")


def permits(address: Address, port: int, own: Collection[Address] = ()) -> bool:
    """The rule for a host that nobody has allowed. `own` holds the interfaces' addresses."""
    found = zone(address, own)
    if found == "private":
        return port == HTTPS_PORT
    return found == "public"


def zone(address: Address, own: Collection[Address] = ()) -> Zone:
    """An IPv6 address that carries an IPv4 address is judged by the stricter of the two."""
    zones = [_plain_zone(each, own) for each in meanings(address)]
    return min(zones, key=_STRICTEST_FIRST.index)


def meanings(address: Address) -> list[Address]:
    """Every address at which a connection to this one may arrive."""
    if isinstance(address, IPv4Address):
        return [address]
    address = IPv6Address(int(address))  # This drops the scope, as in `fe80::1%eth0`.
    last_bits = IPv4Address(int(address) & 0xFFFFFFFF)
    if address.is_loopback:
        return [address]
    if any(address in network for network in _ENDING_IN_IPV4):
        return [last_bits]
    if address in _LOCAL_NAT64:
        return [address, last_bits]
    if address.sixtofour:
        return [address, address.sixtofour]
    if address.teredo:
        return [address, *address.teredo]
    return [address]


def numeric(host: str) -> Address | None:
    """The address that `host` spells, in any of the forms of inet_aton(3), such as `0x7f.1`."""
    if ":" in host:
        try:
            return ip_address(host)
        except ValueError:
            return None
    numbers = []
    for part in host.lower().split("."):
        number = _number(part)
        if number is None:
            return None
        numbers.append(number)
    *leading, value = numbers
    if len(leading) > 3 or any(number > 255 for number in leading):
        return None
    if value >= 256 ** (4 - len(leading)):  # The last number fills all the bytes that are left.
        return None
    for position, number in enumerate(leading):
        value += number << (24 - 8 * position)
    return IPv4Address(value)


def _number(part: str) -> int | None:
    if not (part.isascii() and part.isalnum()):
        return None
    base = 10
    if part.startswith("0x"):
        base = 16
    elif not part.isdigit():
        return None
    elif part.startswith("0"):
        base = 8
    try:
        return int(part, base)
    except ValueError:
        return None


def _plain_zone(address: Address, own: Collection[Address]) -> Zone:
    if any(address in network for network in _FORBIDDEN_NETWORKS):
        return "forbidden"
    if address.is_loopback or address in own:
        return "own"
    if any(address in network for network in _PRIVATE_NETWORKS):
        return "private"
    if isinstance(address, IPv6Address) and address not in _GLOBAL_IPV6:
        return "private"
    return "public"
