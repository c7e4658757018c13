"""Asking this machine where a host is, and whether that is the machine itself."""

import errno
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

from keiyaku.sandbox.network import addresses
from keiyaku.sandbox.network.addresses import Address
from keiyaku.sandbox.network.targets import Target

LOOPBACKS: tuple[Address, ...] = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
_NOT_OURS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.ENETUNREACH, errno.EINVAL)


def resolve(target: Target) -> list[Address]:
    """Empty if this machine does not know the name."""
    address = target.address
    if address is not None and not address.is_unspecified:
        return [address]
    if target.is_loopback:
        return list(LOOPBACKS)
    try:
        found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def own_among(found: Iterable[Address]) -> set[Address]:
    """It is asked each time, because a laptop's addresses change while a worker runs."""
    own: set[Address] = set()
    for address in found:
        if addresses.zone(address) in ("public", "private"):
            own.update(filter(_is_own, addresses.meanings(address)))
    return own


def family(address: Address) -> socket.AddressFamily:
    if address.version == 4:
        return socket.AF_INET
    return socket.AF_INET6


def _is_own(address: Address) -> bool:
    """Only an address of our own can be a socket's source. Nothing is sent."""
    try:
        with socket.socket(family(address), socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
            # With `ip_nonlocal_bind`, any address can be bound, but a foreign one has no route.
            probe.connect(probe.getsockname())
    except OSError as error:
        if error.errno in _NOT_OURS:
            return False
        raise
    return True
