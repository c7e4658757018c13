"""What a `Site` asks of a back end."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from keiyaku.sandbox.model import Needs, Policy

if TYPE_CHECKING:  # A command that only asks whether a sandbox works has no use for the proxy.
    from keiyaku.sandbox.network.gateway import Gateway


class Cell(Protocol):
    """One sandbox, in which any number of commands can be started."""

    proxy_port: int | None  # Where its processes find the gateway, on their own loopback.

    def needs(self, home: Path) -> Needs:
        """What the back end adds itself: a temporary directory, devices and the like."""

    def check(self, policy: Policy) -> None:
        """Refuse, by name, any part of the policy that cannot be given."""

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` under the policy."""

    def close(self) -> None: ...


class Backend(Protocol):
    name: str
    can_remap: bool  # It can show one path at another, and guard a path inside a writable one.

    def missing(self) -> str | None:
        """Why it cannot work here, if that is known without trying it."""

    def identity(self) -> Hashable:
        """Changes whenever what is installed does, so that it is probed anew."""

    def explain(self, failure: str) -> str:
        """The true cause of a probe's failure, given what the probe printed."""

    def gaps(self) -> list[str]:
        """What it leaves open on this machine, for `doctor` to say."""

    def can_layer(self, changes: Path) -> bool:
        """Whether a `layer` rule can keep its changes in this directory."""

    def open(self, place: Path, gateway: "Gateway | None") -> Cell:
        """`place` holds `tmp`, and any files of the back end's own. The probe has no gateway."""
