"""The queue's rule. Each delivery is verified alone; those that are then ready land together.

The queue needs no list of its own: it is the delivered contracts of one target, in the order in
which they were delivered.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from keiyaku.contract.record.gates import Standing
from keiyaku.contract.record.state import Contract

PATIENCE_SECONDS = 20.0


class InLine(Struct, frozen=True):
    """A contract, and how it stands with its gates."""

    contract: Contract
    standing: Standing


class NextWork(Struct, frozen=True):
    """What the driver should start now."""

    verify: tuple[Contract, ...]  # Each by itself.
    stack: tuple[Contract, ...]  # To be checked and landed together.


def is_queued(contract: Contract, standing: Standing) -> bool:
    """Whether the queue can move this contract on without anybody's help."""
    if contract.closed:
        return contract.cleaned is None
    if contract.state != "delivered" or standing.set_back or contract.proposed:
        return False
    if standing.held and not contract.intent:
        return False
    return bool(contract.intent) or standing.ready or not standing.checked


def in_order(line: Sequence[InLine]) -> list[InLine]:
    """The deliveries that are in the queue, oldest first."""
    queued = [
        item
        for item in line
        if not item.contract.closed and is_queued(item.contract, item.standing)
    ]
    return sorted(queued, key=lambda item: item.contract.revision)


class Place(Struct, frozen=True):
    number: int  # In the queue of the contract's target, from 1.
    waiting_for: str


def places(line: Sequence[InLine]) -> dict[str, Place]:
    """The place of each queued contract, by its id."""
    counts: Counter[str] = Counter()
    found = {}
    for item in in_order(line):
        contract = item.contract
        counts[contract.target] += 1
        if contract.intent:
            waiting_for = "the landing"
        elif item.standing.checked:
            waiting_for = "its stack's checks"
        else:
            waiting_for = "its own checks"
        found[contract.id] = Place(counts[contract.target], waiting_for)
    return found


class Patience:
    """The clock that limits how long one kind of work waits for the other.

    It allows for the time that the checks take. It starts anew whenever one of the deliveries that
    were in the queue at first has its verdict, but not for those that came later.
    """

    def __init__(self) -> None:
        self._since: float | None = None
        self._awaited: set[str] = set()

    def reset(self) -> None:
        self._since = None

    def lasts(self, line: Sequence[InLine], now: float, *, stacking: bool) -> bool:
        queued = in_order(line)
        ready = [item.contract for item in queued if item.standing.ready]
        unchecked = {item.contract.id for item in queued if not item.standing.checked}
        if not stacking and not ready:
            self.reset()
            return True
        if self._since is None:
            self._since = now
            self._awaited = unchecked
        elif not stacking and not self._awaited <= unchecked:
            self._since = now
            self._awaited &= unchecked
        longest = max(map(_seconds_of_checks, ready), default=0)
        return now - self._since < PATIENCE_SECONDS + 2 * longest


def _seconds_of_checks(contract: Contract) -> float:
    assert contract.verified
    return sum(result.seconds for result in contract.verified.checks)


def plan(
    line: Sequence[InLine],
    busy: Collection[str],
    *,
    largest: int,
    stacking: bool,
    patient: bool,
) -> NextWork:
    """What to start now, given the `busy` contracts and whether a stack is under way.

    While the driver is `patient`, each kind of work waits for the other. A stack waits for the
    deliveries that may still join it, and new deliveries wait for the tip that a stack will make.
    """
    queued = in_order(line)
    unchecked = [item.contract for item in queued if not item.standing.checked]
    ready = [item.contract for item in queued if item.standing.ready]
    gathering = patient and bool(unchecked) and len(ready) < largest
    stack: tuple[Contract, ...] = ()
    if not stacking and not gathering:
        stack = tuple(ready[:largest])
    if patient and (stacking or stack):
        return NextWork(verify=(), stack=stack)
    idle = tuple(contract for contract in unchecked if contract.id not in busy)
    return NextWork(verify=idle, stack=stack)
