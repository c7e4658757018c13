"""Two workers get the same job, on a green suite. Only the one that does it gets through.

    python examples/demo.py [ARCHETYPE]

With no archetype both workers are shell commands, and no model is called.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

BEFORE = """\
UNITS = {"s": 1, "m": 60, "h": 3600}


def parse(text):
    return int(text[:-1]) * UNITS[text[-1]]
"""
AFTER = """\
import re

UNITS = {"s": 1, "m": 60, "h": 3600}


def parse(text):
    return sum(int(n) * UNITS[unit] for n, unit in re.findall(r"(\\d+)([smh])", text))
"""
TEST = """\
import unittest

from durations import parse


class Durations(unittest.TestCase):
    def test_minutes(self):
        self.assertEqual(parse("2m"), 120)
"""
NEW_TEST = """
    def test_compound(self):
        self.assertEqual(parse("1h30m"), 5400)
"""
BOAST = "echo '# TODO' >> durations.py; echo Done, and all tests pass."
FIX = (
    f"printf %s {shlex.quote(AFTER)} > durations.py;"
    f"printf %s {shlex.quote(TEST + NEW_TEST)} > test_durations.py; echo Done, with a test."
)
JOB = ["--objective", "Parse 1h30m", "--check", "python3 -m unittest", "--gates", "verified"]


def archetype(script):
    return f"---\nprovider: command\ncommand: {json.dumps(['sh', '-c', script])}\n---\n"


def show(*argv):
    print(f"\n$ {shlex.join(argv)}", flush=True)
    code = subprocess.run(argv, check=False).returncode
    if code:
        sys.exit(f"\nThe demo expected exit 0, and got {code}.")


def expect_commits(count):
    found = int(subprocess.check_output(["git", "rev-list", "--count", "main"]))
    if found != count:
        sys.exit(f"\nThe demo expected {count} commits on main, and found {found}.")


def make_repository():
    files = {
        "durations.py": BEFORE,
        "test_durations.py": TEST,
        ".keiyaku/akuma/boaster.md": archetype(BOAST),
        ".keiyaku/akuma/fixer.md": archetype(FIX),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for command in (
        "init --quiet --initial-branch=main",
        "config user.name Demo",
        "config user.email demo@example.invalid",
        "config commit.gpgSign false",
        "add .",
        "commit --quiet --no-verify --message=Begin",
    ):
        subprocess.run(["git", *command.split()], check=True)


def main(worker=None):
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="keiyaku-demo-") as scratch:
        if not worker:  # Your own archetypes are in your own home.
            os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        os.mkdir(f"{scratch}/project")
        os.chdir(f"{scratch}/project")
        make_repository()
        if worker:  # Your settings may turn the sandbox off, and then these archetypes need trust.
            show("keiyaku", "trust")
        print("# A worker adds a comment, and says it is done. The tests pass, but it is held.")
        show("keiyaku", "run", *JOB, "--worker", "boaster", "--rounds", "1")
        expect_commits(1)
        print("\n# Another does the job. Its test fails without the work, so the work lands.")
        show("keiyaku", "run", "kei/parse-1h30m", "--worker", worker or "fixer")
        expect_commits(2)
        show("git", "--no-pager", "show", "main")


if __name__ == "__main__":
    main(*sys.argv[1:])
