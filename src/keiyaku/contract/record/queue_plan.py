"""The queue's rule. Each delivery is verified alone; those that are then ready land together.

The queue needs no list of its own: it is the delivered contracts of one target, in the order in
which they were delivered.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from keiyaku.contract.record.gates import Standing
from keiyaku.contract.record.state import Contract


class Plan(Struct, frozen=True):
    verify: tuple[Contract, ...]
    stack: tuple[Contract, ...]


def is_queued(contract: Contract, standing: Standing) -> bool:
    """Whether the queue can move this contract on without anybody's help."""
    if contract.closed:
        return contract.cleaned is None
    if contract.state != "delivered" or standing.set_back or contract.proposed:
        return False
    return bool(contract.intent) or standing.ready or not standing.checked


def in_order(line: Sequence[tuple[Contract, Standing]]) -> list[tuple[Contract, Standing]]:
    queued = (pair for pair in line if not pair[0].closed and is_queued(*pair))
    return sorted(queued, key=lambda pair: pair[0].revision)


def places(line: Sequence[tuple[Contract, Standing]]) -> dict[str, tuple[int, str]]:
    """Each queued contract's place in the queue of its target, and what it waits for there."""
    ahead: Counter[str] = Counter()
    found = {}
    for contract, standing in in_order(line):
        ahead[contract.target] += 1
        awaited = "its stack's checks" if standing.checked else "its own checks"
        found[contract.id] = ahead[contract.target], "the landing" if contract.intent else awaited
    return found


def plan(
    line: Sequence[tuple[Contract, Standing]],
    busy: Collection[str],
    *,
    largest: int,
    stacking: bool,
    patient: bool,
) -> Plan:
    """What to start now. For as long as it is `patient`, each kind of work waits for the other:
    a stack for deliveries that may join it, and those for the tip that a stack is about to make."""
    queued = in_order(line)
    unchecked = [contract for contract, standing in queued if not standing.checked]
    ready = [contract for contract, standing in queued if standing.ready]
    gathering = patient and unchecked and len(ready) < largest
    stack = () if stacking or gathering else tuple(ready[:largest])
    if patient and (stacking or stack):
        return Plan((), stack)
    return Plan(tuple(contract for contract in unchecked if contract.id not in busy), stack)
