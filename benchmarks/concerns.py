"""How often concerns would hold real work: each commit of some repositories, as a delivery.

python benchmarks/concerns.py [--commits N] [--half even|odd] [--show] REPO...

A REPO is any local git directory. Its last N commits that are no merges are read. `--half` keeps
those whose id is even or odd, so that rules can be tuned on one half and measured on the other.
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from keiyaku.contract.verify import concerns
from keiyaku.evidence.concerns.model import WHAT_IT_DOES
from keiyaku.git.commits import changes
from keiyaku.git.run import Git, GitError


def commits(git: Git, count: int, half: str | None) -> list[list[str]]:
    """Each commit with its parent."""
    lines = git("rev-list", "--no-merges", "--min-parents=1", "--parents", f"-{count}", "HEAD")
    pairs = [line.split() for line in lines.splitlines()]
    if half is None:
        return pairs
    return [pair for pair in pairs if (int(pair[0], 16) % 2 == 1) == (half == "odd")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repos", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--half", choices=("even", "odd"))
    parser.add_argument("--show", action="store_true", help="print each concern that holds")
    options = parser.parse_args()

    held: Counter[str] = Counter()
    shown: Counter[str] = Counter()
    seconds = []
    for repo in options.repos:
        git = Git(repo.resolve())
        for head, base in commits(git, options.commits, options.half):
            started = time.perf_counter()
            try:
                found = concerns.find(git, base, head, changes(git, base, head))
            except GitError as error:  # A partial clone lacks some files.
                print(f"left out {repo} {head[:10]}: {error}")
                continue
            seconds.append(time.perf_counter() - started)
            holding = [concern for concern in found if concern.holds]
            shown.update({concern.kind for concern in found})
            held.update({concern.kind for concern in holding})
            held["any"] += bool(holding)
            shown["any"] += bool(found)
            if options.show:
                for concern in holding:
                    print(f"{repo} {head[:10]} {concern}")
    if not seconds:
        parser.error("these repositories have no such commits")

    print(f"{len(seconds)} commits: median {statistics.median(seconds):.3f} s", end="")
    print(f", slowest {max(seconds):.2f} s")
    print(f"{'kind':18} {'found':>5} {'held':>5}")
    for kind in (*WHAT_IT_DOES, "any"):
        print(f"{kind:18} {shown[kind]:5} {held[kind]:5} {held[kind] / len(seconds):6.1%}")


if __name__ == "__main__":
    main()
