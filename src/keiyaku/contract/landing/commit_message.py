"""The message of a landed commit: what was asked for, and the evidence that it was done."""

from keiyaku.contract.record.state import Contract
from keiyaku.system.digests import digest
from keiyaku.system.text import one_line, printable

TRAILER = "Keiyaku-Contract"
LONGEST_OBJECTIVE = 2000


def compose(contract: Contract) -> str:
    # Indented, a line of the objective cannot pass for a trailer.
    lines = contract.terms.objective[:LONGEST_OBJECTIVE].split("\n")
    objective = "\n".join(
        f" {line}" if line.startswith(("Keiyaku-", "---")) else line for line in lines
    )
    body = "" if objective == contract.terms.title else f"{objective}\n\n"
    proof = "\n".join(f"- {line}" for line in evidence(contract) or ["none: no gate was set"])
    text = f"{contract.terms.title}\n\n{body}Evidence:\n{proof}\n\n{TRAILER}: {contract.id}\n"
    return printable(text)


def evidence(contract: Contract) -> list[str]:
    lines = [
        str(result) + (f": {one_line(result.script)}" if result.script else "")
        for result in (contract.verified.checks if contract.verified else ())
    ]
    subject = (digest(contract.terms.document), contract.delivery and contract.delivery.change)
    for judged in {judged.gate: judged for judged in contract.judgments}.values():
        if judged.satisfied and (judged.terms, judged.change) == subject:
            by = f" by {one_line(str(judged.by))}" if str(judged.by) else ""
            summary = f": {one_line(judged.summary, 200)}" if judged.summary else ""
            lines.append(f"{judged.gate}{by}{summary}")
    return lines
