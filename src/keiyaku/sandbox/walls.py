"""Saying what the sandbox refused a process that then failed, and how to allow it."""

from collections.abc import Sequence

from keiyaku.sandbox.model import Policy, Room
from keiyaku.sandbox.network.gateway import Gateway


def explain(
    output: str, room: Room, policy: Policy, withheld: Sequence[str], gateway: Gateway
) -> list[str]:
    """One line for each wall. `withheld` names the variables that the process did not get."""
    return []
