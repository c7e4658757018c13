"""Only a person, or a lead that acts as one, can let work land without proof."""

from collections.abc import Sequence

from keiyaku.contract.record.entries import Actor, Amended
from keiyaku.contract.record.gates import PROVEN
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
    refuse_dropping_gate(contract, amended.gates, amended.by)


def refuse_dropping_gate(contract: Contract, gates: Sequence[str] | None, by: Actor) -> None:
    """Not even for `reviewed`, which the worker could drop in a second step."""
    if by.worker and PROVEN in (contract.gates or ()) and PROVEN not in (gates or ()):
        raise refusal()
