"""How many runs of a shared check it takes to land deliveries that are made at one moment.

python benchmarks/queue_runs.py
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from keiyaku import Contracts, World

# Two deliveries that each add a `clash` file pass alone and fail together.
CHECK = "test $(find . -name 'clash-*' | wc -l) -le 1"
TERMS = f"# Work\n## Objective\nAdd a file.\n## Verification\n```bash\n{CHECK}\n```\n"
KEIYAKU = [sys.executable, "-m", "keiyaku", "--json"]


def measure(count, clashing=()):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        root = Path(scratch, "project")
        subprocess.run(["git", "init", "-qb", "main", root], check=True)
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run(
            ["git", *identity, "commit", "-qm", "Begin", "--allow-empty"], cwd=root, check=True
        )
        world = World.at(root)
        bound = [Contracts.of(world).bind(TERMS, gates=["verified"]) for _ in range(count)]
        for number, contract in enumerate(bound):
            Path(contract.worktree, f"{'clash' if number in clashing else 'file'}-{number}").touch()

        started = time.monotonic()
        commands = [[*KEIYAKU, "deliver", contract.id, "--include-dirty"] for contract in bound]
        racers = [
            subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            for command in commands
        ]
        landed = sum(
            json.loads(racer.communicate()[0]).get("state") == "landed" for racer in racers
        )
        journal = sqlite3.connect(world.state / "contracts.sqlite")
        (runs,) = journal.execute("SELECT count(*) FROM runs").fetchone()
        print(
            f"{count} deliveries, {max(len(clashing) - 1, 0)} at fault: {landed} landed, "
            f"{runs} runs ({runs / count:.2f} each), {time.monotonic() - started:.0f} s"
        )


if __name__ == "__main__":
    measure(20)
    measure(20, clashing=(4, 13))
    measure(200)
