"""Only a person, or a lead that acts as one, can let work land without proof."""

from keiyaku.contract.record.entries import Amended
from keiyaku.contract.record.gates import PROVEN, REVIEWED
from keiyaku.contract.record.state import Contract
from keiyaku.errors import Refused


def refusal() -> Refused:
    hint = "say in your answer why the work cannot be proven, and a person will decide"
    return Refused("not-allowed", "a worker cannot waive proof", hint)


def refuse_in_amendment(contract: Contract, amended: Amended) -> None:
    if not amended.by.worker:
        return
    was_waived = contract.waives_proof or contract.terms.waives_proof
    if (amended.waives_proof or amended.terms.waives_proof) and not was_waived:
        raise refusal()
    if amended.gates is None or PROVEN not in (contract.gates or ()):
        return
    if {PROVEN, REVIEWED}.isdisjoint(amended.gates):
        raise refusal()
