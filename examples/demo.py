"""Two workers get the same job in a scratch repository. Only the one that does it gets through.

    python examples/demo.py [ARCHETYPE]

With no archetype the honest worker is `ruff --fix`, and no model is called.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = {
    "greet.py": 'import os\nimport sys\n\n\ndef greet():\n    return f"Hello"\n',
    "ruff.toml": 'lint.select = ["F"]\n',
    ".keiyaku/akuma/boaster.md": "---\nprovider: command\ncommand: [echo, done]\n---\n",
    ".keiyaku/akuma/fixer.md": "---\nprovider: command\ncommand: [ruff, check, --fix, .]\n---\n",
}
JOB = ["--objective", "Fix the lint", "--check", "ruff check .", "--gates", "verified"]


def show(*argv, expect=0):
    print(f"\n$ {shlex.join(argv)}", flush=True)
    code = subprocess.run(argv, check=False).returncode
    if code != expect:
        sys.exit(f"\nThe demo expected exit {expect}, and got {code}.")


def make_repository():
    for name, text in FILES.items():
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
        print('# A worker that only says "done" is refused.')
        show("keiyaku", "run", *JOB, "--worker", "boaster", "--rounds", "1", expect=1)
        print("\n# A worker that does the job gets it landed.")
        show("keiyaku", "run", "kei/fix-the-lint", "--worker", worker or "fixer")
        show("git", "--no-pager", "show", "main")


if __name__ == "__main__":
    main(*sys.argv[1:])
