"""One worker lists a text's claims, fresh workers check them, and sceptics attack what passed.

    python examples/claims.py FILE [ARCHETYPE]

Killed and run again on the same text, it repeats no turn.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from keiyaku import Akumas, World


@dataclass
class Claims:
    claims: list[str]


@dataclass
class Check:
    supported: bool
    evidence: str


@dataclass
class Challenge:
    refuted: bool
    reason: str


def main(path, archetype="worker"):
    akumas = Akumas.of(World.at("."))

    def ask_each(prompts, schema):
        done = akumas.map(
            archetype, prompts, schema=schema, concurrency=2, readonly=True, key="claims"
        )
        return [each.result for each in done]

    text = Path(path).read_text(encoding="utf-8-sig")
    (listed,) = ask_each([f"List the factual claims of this text:\n{text}"], Claims)
    if listed.reason != "answered":
        sys.exit(f"{listed.id} listed no claims: {listed.error}")
    claims = listed.answer.claims

    verdicts, supported = {}, {}
    checks = ask_each([f"Check against this repository: {claim}" for claim in claims], Check)
    for claim, check in zip(claims, checks, strict=True):
        if check.reason != "answered":
            verdicts[claim] = "unchecked"
        elif check.answer.supported:
            supported[claim] = check.answer.evidence
        else:
            verdicts[claim] = "unsupported"

    attacks = [f"Refute, if you can: {claim}\nEvidence: {why}" for claim, why in supported.items()]
    for claim, attack in zip(supported, ask_each(attacks, Challenge), strict=True):
        if attack.reason != "answered":
            verdicts[claim] = "unchallenged"
        else:
            verdicts[claim] = "refuted" if attack.answer.refuted else "stands"

    for claim in claims:
        print(f"{verdicts[claim]}: {claim!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
