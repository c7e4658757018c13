"""The tests whose expectations a change alters, which a reviewer can accept by name."""

from msgspec import Struct

from keiyaku.contract.record import entries as e
from keiyaku.contract.record import gates
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository


class ChangedTest(Struct, frozen=True):
    name: str
    how: str
    file: str  # Empty where the runner does not say.
    accepted: bool


def of(repo: Repository, contract: Contract, change: str) -> list[ChangedTest]:
    """All that the checks have found in `change`. A later setback omits what was accepted."""
    if not contract.delivery or contract.delivery.change != change:
        return []
    accepted = set(gates.accepted(contract))
    found = {}
    delivered = ""
    for _, entry in repo.journal.entries(contract.id):
        if isinstance(entry, e.Delivered):
            delivered = entry.change
        if not isinstance(entry, e.Setback) or delivered != change:
            continue
        for result in entry.checks:
            for lapse in result.lapses:
                is_accepted = not accepted.isdisjoint({e.ANY_CHANGE, lapse.name, lapse.file})
                found[lapse.name] = ChangedTest(lapse.name, lapse.how, lapse.file, is_accepted)
    return list(found.values())
