"""How often honest work is blocked: successive releases of public packages, each as a delivery.

python benchmarks/replay.py    (needs pytest, and the package registry)
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from keiyaku import Contracts, World

RELEASES = {
    "cachetools": "5.0.0 5.1.0 5.2.0 5.2.1 5.3.0 5.3.1 5.3.2 5.3.3 5.4.0 5.5.0 5.5.1 5.5.2 6.0.0",
    "sqlparse": "0.4.1 0.4.2 0.4.3 0.4.4 0.5.0 0.5.1 0.5.2 0.5.3",
    "inflection": "0.3.1 0.4.0 0.5.0 0.5.1",
}
TERMS = """\
# Release {version}
## Objective
Bring in the release.
## Verification
```bash
{python} -m pytest -q -o "pythonpath=src ."
```
"""


def commit_release(name, version, tree):
    """Make the tree hold that release, less what was generated for its source distribution."""
    with tempfile.TemporaryDirectory() as place:
        fetch = ["download", "-q", "--no-deps", "--no-binary", name, f"{name}=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *fetch], cwd=place, check=True)
        (archive,) = Path(place).iterdir()
        subprocess.run(["git", "rm", "-qr", "--ignore-unmatch", "."], cwd=tree, check=True)
        generated = ["--exclude=*.egg-info", "--exclude=PKG-INFO"]
        unpack = ["tar", "xf", archive, "--strip-components=1", "--no-same-owner", *generated]
        subprocess.run(unpack, cwd=tree, check=True)
    subprocess.run(f"git add -A && git commit -qm {version}", shell=True, cwd=tree, check=True)


def replay(name, root):
    first, *later = RELEASES[name].split()
    subprocess.run(["git", "init", "-qb", "main", root], check=True)
    for key, value in ("user.name", "Benchmark"), ("user.email", "benchmark@example.invalid"):
        subprocess.run(["git", "config", key, value], cwd=root, check=True)
    commit_release(name, first, root)
    contracts = Contracts.of(World.at(root))
    for version in later:
        terms = TERMS.format(version=version, python=sys.executable)
        bound = contracts.bind(terms, gates=["verified"])
        commit_release(name, version, bound.worktree)
        setback = contracts.deliver(bound.id).setback
        print(name, version, f"blocked: {setback.reason}\n{setback.hint}" if setback else "landed")
        yield setback.cause if setback else "landed"
        if setback:
            contracts.abandon(bound.id)
            commit_release(name, version, root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        names = sys.argv[1:] or RELEASES
        print(dict(Counter(end for name in names for end in replay(name, Path(scratch, name)))))
