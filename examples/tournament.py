"""Archetypes answer one question, and fresh judges compare the answers two at a time, blind.

    python examples/tournament.py QUESTION JUDGE ARCHETYPE...

Each pair is judged in both orders, so a judge's taste for the first answer cancels out.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from keiyaku import Akumas, Host, World


@dataclass
class Verdict:
    better: Literal["A", "B"]


def main(question, judge, *entrants):
    akumas = Akumas.of(World.at("."))
    with Host() as host:  # However this script ends, its workers stop.
        answers = {}
        for entrant in entrants:
            result = akumas.call(entrant, readonly=True, host=host).ask(question)
            if result.reason == "answered":
                answers[entrant] = result.answer
            else:
                print(f"{entrant} gave no answer ({result.reason})", file=sys.stderr)
        pairs = list(permutations(answers, 2))
        prompts = [
            f"Which answer is better?\nQuestion: {question}\nA: {answers[a]}\nB: {answers[b]}"
            for a, b in pairs
        ]
        judged = akumas.map(judge, prompts, schema=Verdict, readonly=True, host=host)

    wins = Counter(dict.fromkeys(answers, 0))
    for (a, b), each in zip(pairs, judged, strict=True):
        if each.result.reason == "answered":
            wins[a if each.result.answer.better == "A" else b] += 1
        else:
            print(f"{a} against {b} was not judged ({each.result.reason})", file=sys.stderr)
    for entrant, count in wins.most_common():
        print(count, entrant)


if __name__ == "__main__":
    main(*sys.argv[1:])
