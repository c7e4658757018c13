"""What its checkout costs a check: with no setup, and with real dependencies in a workspace.

python benchmarks/setup.py    (needs uv, npm, and the package registries)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.contract.record.store import Repository
from keiyaku.sandbox import modes
from keiyaku.world import World

PYTHON = "flask requests sqlalchemy pydantic pytest"
NODE = {"express": "^4", "typescript": "^5", "vitest": "^2", "zod": "^3"}
IMPORTS = ".venv/bin/python -c 'import flask, sqlalchemy'"
PROJECTS = {
    "nothing": ("", "true"),
    "pip": (f"{sys.executable} -m venv .venv && .venv/bin/pip install -q {PYTHON}", IMPORTS),
    "uv": (f"uv venv -q -p {sys.executable} && uv pip install -q -p .venv {PYTHON}", IMPORTS),
    "npm": ("npm ci --prefer-offline --no-audit", "node -e 'require(\"express\")'"),
}


def shell(script, directory):
    done = subprocess.run(script, shell=True, cwd=directory, check=True, stdout=subprocess.PIPE)
    return done.stdout.decode().strip()


def measure(name, root):
    install, script = PROJECTS[name]
    (root / ".keiyaku").mkdir(parents=True)
    hooks = [{"argv": ["sh", "-c", install], "inputs": ["package*.json"]}] if install else []
    (root / ".keiyaku/settings.json").write_text(json.dumps({"worktree": {"create": hooks}}))
    if name == "npm":
        (root / "package.json").write_text(json.dumps({"dependencies": NODE}))
        shell("npm install --package-lock-only --no-audit", root)
    git = "git -c user.name=Benchmark -c user.email=benchmark@example.invalid"
    commit = shell(
        f"git init -qb main && git add . && {git} commit -qm Begin && git rev-parse @", root
    )
    repo = Repository(World.at(root))
    bench = CheckContext(repo.world, repo.settings(), {}, lambda _: None)

    def once():
        started = time.monotonic()
        done = execute(bench, Check(name, script), commit, base=Base(commit, "main"))
        assert done.exit_code == 0, done.output
        return time.monotonic() - started

    cold, warm = once(), median(once() for _ in range(5))
    mode = modes.mode(repo.world)
    print(f"{name:8} {mode}  cold {cold:.3f} s  warm {warm:.3f} s  ({warm / cold:.2f} of cold)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        for name in sys.argv[1:] or PROJECTS:
            measure(name, Path(scratch, name))
