"""How a contract's proof stands, and the words for that. `contract/proof/` seeks it."""

from typing import Literal

from msgspec import Struct

from keiyaku.contract.record.entries import Witness
from keiyaku.contract.record.state import Contract
from keiyaku.errors import Usage
from keiyaku.settings import Settings
from keiyaku.system.text import first_few

PASSED_BEFORE = "these checks passed before the work too"
NO_CHECK = "no check ran"


class Proof(Struct, frozen=True):
    status: Literal["proven", "unproven", "waived"]
    by: tuple[str, ...] = ()  # The tests and checks that prove it.
    summary: str = ""  # For people. It is empty until proof has been sought.


def of(contract: Contract, settings: Settings) -> Proof:
    finding = contract.finding
    if finding and finding.witnesses:
        names = tuple(dict.fromkeys(witness.name for witness in finding.witnesses))
        return Proof("proven", names, _proven_by(finding.witnesses, contract.target))
    if is_waived(contract, settings):
        if finding:
            return Proof("waived", summary=f"proof is waived; {finding.why_none}")
        return Proof("waived")
    if finding:
        return Proof("unproven", summary=f"unproven: {finding.why_none}")
    return Proof("unproven")


def is_waived(contract: Contract, settings: Settings) -> bool:
    return contract.waives_proof or contract.terms.waives_proof or settings.proof == "none"


def waived_by(option: str | None, otherwise: bool = False) -> bool:
    """What a value of `--proof` means."""
    if option is None:
        return otherwise
    if option not in ("none", "required"):
        raise Usage("usage", f"--proof is none or required, and not {option!r}")
    return option == "none"


def _proven_by(witnesses: tuple[Witness, ...], target: str) -> str:
    how = {
        "exam": f"written by the examiner, and failing on {target}",
        "test": f"failing on {target}",
        "check": f"failing on {target}",
        "new-name": f"testing code that is new, so failing on {target} for that alone",
    }
    names: dict[str, list[str]] = {}
    for witness in witnesses:
        names.setdefault(how[witness.kind], []).append(witness.name)
    parts = [f"{first_few(each, 3)} ({words})" for words, each in names.items()]
    return f"proven by {' and '.join(parts)}"
