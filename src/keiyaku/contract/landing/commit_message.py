"""The message of a landed commit: what was asked for, and the evidence that it was done."""

from keiyaku.contract.record import proof
from keiyaku.contract.record.state import Contract
from keiyaku.settings import Settings
from keiyaku.system.digests import digest
from keiyaku.system.text import one_line, printable

TRAILER = "Keiyaku-Contract"
UNCONFINED = "unconfined: the sandbox was turned off"
LONGEST_OBJECTIVE = 2000
MOST_CONCERNS = 10


def compose(contract: Contract, settings: Settings) -> str:
    title = contract.terms.title
    paragraphs = [title]
    objective = _objective(contract)
    if objective != title:
        paragraphs.append(objective)
    lines = evidence(contract) or ["none: no gate was set"]
    if contract.verified and contract.verified.checks:
        lines.append(one_line(proof.of(contract, settings).summary, 600))
    if contract.verified and contract.verified.unconfined:
        lines.append(UNCONFINED)
    paragraphs.append("\n- ".join(["Evidence:", *filter(None, lines)]))
    held = [one_line(str(concern), 200) for concern in contract.concerns if concern.holds]
    if held:
        paragraphs.append("\n- ".join(["Concerns:", *held[:MOST_CONCERNS]]))
    paragraphs.append(f"{TRAILER}: {contract.id}\n")
    return printable("\n\n".join(paragraphs))


def _objective(contract: Contract) -> str:
    lines = []
    for line in contract.terms.objective[:LONGEST_OBJECTIVE].split("\n"):
        if line.startswith(("Keiyaku-", "---")):
            line = f" {line}"  # Git does not take an indented line for a trailer.
        lines.append(line)
    return "\n".join(lines)


def evidence(contract: Contract) -> list[str]:
    """A line for each check that passed, and for each verdict in favour of this delivery."""
    lines = []
    if contract.verified:
        for result in contract.verified.checks:
            line = str(result)
            if result.script:
                line += f": {one_line(result.script)}"
            lines.append(line)
    if not contract.delivery:
        return lines
    delivered = (digest(contract.terms.document), contract.delivery.change)
    latest = {judged.gate: judged for judged in contract.judgments}
    for judged in latest.values():
        if not judged.satisfied or (judged.terms, judged.change) != delivered:
            continue
        line = judged.gate
        if str(judged.by):
            line += f" by {one_line(str(judged.by))}"
        if judged.summary:
            line += f": {one_line(judged.summary, 200)}"
        lines.append(line)
    return lines
