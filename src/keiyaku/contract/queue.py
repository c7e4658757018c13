"""The queue's rule. Each delivery is verified alone; those that are then ready land together.

The queue needs no list of its own: it is the delivered contracts of one target, in the order in
which they were delivered.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from keiyaku.contract.gates import Standing
from keiyaku.contract.state import Contract

LARGEST_STACK = 64


class Plan(Struct, frozen=True):
    verify: tuple[Contract, ...]
    stack: tuple[Contract, ...]


def is_queued(contract: Contract, standing: Standing) -> bool:
    """Whether the queue can move this contract on without anybody's help."""
    if contract.closed:
        return contract.cleaned is None
    if contract.state != "delivered" or standing.set_back:
        return False
    return bool(contract.intent) or standing.ready or not standing.checked


def plan(
    line: Sequence[tuple[Contract, Standing]], busy: Collection[str], *, patient: bool
) -> Plan:
    """What to start now. While `patient`, a stack waits for deliveries still being verified."""
    queued = [(c, s) for c, s in line if not c.closed and is_queued(c, s)]
    queued.sort(key=lambda pair: pair[0].revision)
    unchecked = [contract for contract, standing in queued if not standing.checked]
    ready = [contract for contract, standing in queued if standing.ready]
    hold = patient and unchecked and len(ready) < LARGEST_STACK
    return Plan(
        verify=tuple(contract for contract in unchecked if contract.id not in busy),
        stack=() if hold else tuple(ready[:LARGEST_STACK]),
    )
