"""What one sandbox's `Network` lets it reach, and what to say when it does not.

Nothing here touches the network.
"""

import shlex
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from keiyaku.consent import names
from keiyaku.sandbox.model import Network
from keiyaku.sandbox.network import addresses, targets
from keiyaku.sandbox.network.addresses import Address
from keiyaku.sandbox.network.targets import Target

# A user's proxy may resolve these to a metadata service where this machine cannot.
METADATA_NAMES = ("metadata", "metadata.google.internal", "metadata.goog", "instance-data")


class Refusal(Struct, frozen=True):
    target: Target
    why: str
    allow: tuple[str, ...] = ()  # The arguments of the `keiyaku allow` that would lift it.

    def __str__(self) -> str:
        text = f"the sandbox refused a connection to {self.target}: {self.why}"
        if self.allow:
            text += f". To allow it: keiyaku allow {shlex.join(self.allow)}"
        return text


class Access:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.endpoints: list[Target] = []
        for url in network.endpoints:
            with suppress(ValueError):  # It opens nothing, and the agent says what is wrong.
                self.endpoints.append(targets.from_url(url))
        local = [endpoint.port for endpoint in self.endpoints if endpoint.is_loopback]
        self.machine_ports = sorted({*network.ports, *local})

    def by_name(self, target: Target) -> Refusal | None:
        """This comes before resolving, because a query would carry the name out by itself."""
        reach = self._network.reach
        if target in self.endpoints:
            return None
        if target.is_loopback and target.port in self.machine_ports:
            return None
        if reach == "disabled":
            return Refusal(target, "this process has no network")
        if target.host in METADATA_NAMES:
            return _forbidden(target)
        address = target.address
        if address and not target.is_loopback and addresses.zone(address) == "forbidden":
            return _forbidden(target)
        if isinstance(reach, str) or self._allowing(target):
            return None
        if any(targets.matches(pattern, target) for pattern in reach):
            return None
        if target.is_loopback:
            return machine_port(target)
        return _unless_allowed(target, "it is not in the list of hosts")

    def by_address(
        self, target: Target, address: Address, own: Collection[Address]
    ) -> Refusal | None:
        """The verdict on one of the addresses that `target` has resolved to."""
        if target in self.endpoints or addresses.permits(address, target.port, own):
            return None
        zone = addresses.zone(address, own)
        if zone == "forbidden":
            return _forbidden(target)
        allowing = self._allowing(target)
        if zone == "private":
            if allowing:
                return None
            why = f"{address} is a private address, where only port 443 is open"
            return _unless_allowed(target, why)
        # Anybody may own a name under a wildcard, so only an exact name leads to this machine.
        if any(not pattern.startswith("*") for pattern in allowing):
            return None
        if not address.is_loopback:
            return _unless_allowed(target, f"{address} is this machine")
        if target.port in self._network.ports:
            return None
        return machine_port(target)

    def _allowing(self, target: Target) -> list[str]:
        return [pattern for pattern in self._network.hosts if targets.matches(pattern, target)]


def machine_port(target: Target) -> Refusal:
    why = "this machine's services are out of its reach"
    return Refusal(target, why, ("--port", str(target.port)))


def _unless_allowed(target: Target, why: str) -> Refusal:
    try:
        return Refusal(target, why, ("--host", names.host(target.host)))
    except ValueError:  # `keiyaku allow` would not take it.
        return Refusal(target, why)


def _forbidden(target: Target) -> Refusal:
    return Refusal(target, "link-local, multicast and metadata addresses are never in reach")
