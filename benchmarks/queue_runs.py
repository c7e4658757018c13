"""How many runs of a shared check it takes to land deliveries that are made at one moment.

python benchmarks/queue_runs.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from keiyaku import Contracts, World
from keiyaku.contract.record.journal import Journal

# Two deliveries that each add a `clash` file pass alone and fail together.
CHECK = "test $(find . -name 'clash-*' | wc -l) -le 1"
SUITE = f"{sys.executable} -m pytest -q -p no:cacheprovider"
OLD_TEST = "tests/test_old.py::test_old"
KEIYAKU = [sys.executable, "-m", "keiyaku", "--json"]


def plain_file(number):
    return {f"file-{number}": ""}


def clashing_file(number):
    if number in (4, 13):
        return {f"clash-{number}": ""}
    return plain_file(number)


def code_and_test(number, expected=None):
    claim = f"answer() == {expected or number}"
    test = f"from part_{number} import answer\ndef test_it():\n    assert {claim}\n"
    return {
        f"part_{number}.py": f"def answer():\n    return {number}\n",
        f"tests/test_part_{number}.py": test,
    }


def code_test_and_data(number):
    data = f"tests/data/{number}.txt"
    return code_and_test(number, f"int(open('{data}').read())") | {data: str(number)}


def write(directory, files):
    for name, text in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def count_runs(world):
    """All the runs, and those of them that were of the whole suite."""
    check_runs = Journal(world).check_runs
    runs = [check_runs.get(number) for number in check_runs.sizes_before(time.time())]
    runs = [run for run in runs if run.seconds]  # The others are notes on verdicts.
    suites = [run for run in runs if any(test.id == OLD_TEST for test in run.report.tests)]
    return len(runs), len(suites)


def measure(count, work, check=CHECK):
    terms = f"# Work\n## Objective\nAdd a file.\n## Verification\n```bash\n{check}\n```\n"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        root = Path(scratch, "project")
        subprocess.run(["git", "init", "-qb", "main", root], check=True)
        write(root, {"tests/test_old.py": "def test_old():\n    pass\n"})
        subprocess.run(["git", "add", "."], cwd=root, check=True)
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run(["git", *identity, "commit", "-qm", "Begin"], cwd=root, check=True)
        world = World.at(root)
        bound = [Contracts.of(world).bind(terms, gates=["verified"]) for _ in range(count)]
        for number, contract in enumerate(bound):
            write(contract.worktree, work(number))

        started = time.monotonic()
        commands = [[*KEIYAKU, "deliver", contract.id, "--include-dirty"] for contract in bound]
        racers = [
            subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            for command in commands
        ]
        landed = sum(
            json.loads(racer.communicate()[0]).get("state") == "landed" for racer in racers
        )
        runs, suites = count_runs(world)
        print(
            f"{count} deliveries of {work.__name__}: {landed} landed, "
            f"{runs} runs, {suites} of a whole suite, {time.monotonic() - started:.0f} s"
        )


if __name__ == "__main__":
    measure(20, plain_file)
    measure(20, clashing_file)
    measure(12, code_and_test, SUITE)
    measure(12, code_test_and_data, SUITE)
