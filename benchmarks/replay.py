"""How often honest work is blocked: successive releases of public packages, each as a delivery.

python benchmarks/replay.py [pypi:NAME | npm:NAME | deb:NAME]...

`pypi:NAME@1.0,1.1` chooses the releases. It needs pytest, npm, apt, cmake and the registries. To
say whether a block was right, it runs the packages' tests outside any sandbox.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from releases import REGISTRIES, output

from keiyaku import Contracts, World

PACKAGES = """
    pypi:cachetools@5.0.0,5.1.0,5.2.0,5.2.1,5.3.0,5.3.1,5.3.2,5.3.3,5.4.0,5.5.0,5.5.1,5.5.2,6.0.0
    pypi:sqlparse@0.4.1,0.4.2,0.4.3,0.4.4,0.5.0,0.5.1,0.5.2,0.5.3
    pypi:inflection@0.3.1,0.4.0,0.5.0,0.5.1
    pypi:idna
    npm:minimist npm:shell-quote npm:function-bind npm:text-table npm:concat-map
    deb:cjson deb:json-c deb:libtry-tiny-perl deb:libpath-tiny-perl
""".split()
TESTS = ("t", "test", "tests", "test_*.py")
TERMS = """\
# Release {version}
## Objective
Bring in the release.
## Verification
```bash
{check}
```
"""


def commit_release(files, version, tree):
    output("git", "rm", "-qr", "--ignore-unmatch", ".", cwd=tree)
    shutil.copytree(files, tree, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copy)
    output("git", "add", "-A", cwd=tree)
    output("git", "commit", "-q", "--allow-empty", "-m", version, cwd=tree)


def passes(check, code, tests, root):
    """Whether one release's tests pass on another's code, with no Keiyaku involved."""
    with tempfile.TemporaryDirectory() as place:
        tree = Path(place, "tree")
        shutil.copytree(code, tree, symlinks=True)
        for pattern in TESTS:
            for path in tree.glob(pattern):
                output("rm", "-r", path)
            for path in tests.glob(pattern):
                output("cp", "-R", path, tree)
        if (root / "node_modules").exists():
            (tree / "node_modules").symlink_to(root / "node_modules")
        env = {"PATH": os.environ["PATH"], "HOME": place}
        done = subprocess.run(["bash", "-ec", check], cwd=tree, env=env, capture_output=True)
        return done.returncode == 0


def truth(check, old, new, root):
    if not any(any(new.glob(pattern)) for pattern in TESTS):
        return "the release ships no tests, so the check runs none"
    if not passes(check, new, new, root):
        return "the release's own tests fail here"
    if passes(check, new, old, root):
        return "the old tests pass on the new code"
    if not passes(check, old, old, root):
        return "the old tests fail on the old code too"
    return "the old tests truly fail on the new code"


def replay(registry, name, versions, scratch):
    root = scratch / "project"
    output("git", "init", "-qb", "main", root)
    output("git", "config", "user.name", "Benchmark", cwd=root)
    output("git", "config", "user.email", "benchmark@example.invalid", cwd=root)
    registry.install_tools(root)
    old = None
    for number, version in enumerate(versions):
        place = scratch / str(number)
        place.mkdir()
        try:
            registry.fetch(name, version, place)
        except subprocess.CalledProcessError:
            print(name, version, "could not be fetched")
            continue
        new = place / "files"
        if old:
            yield deliver(registry.check(new), f"{name} {version}", old, new, root)
        else:
            commit_release(new, version, root)
        old = new


def deliver(check, release, old, new, root):
    contracts = Contracts.of(World.at(root))
    bound = contracts.bind(TERMS.format(version=release, check=check), gates=["verified"])
    commit_release(new, release, bound.worktree)
    setback = contracts.deliver(bound.id).setback
    if not setback:
        print(release, "landed")
        return "landed"
    outcome = f"{setback.cause}: {truth(check, old, new, root)}"
    print(release, f"blocked, {outcome}\n  {setback.reason}")
    contracts.abandon(bound.id)
    commit_release(new, release, root)
    return outcome


def main(packages, scratch):
    os.environ["KEIYAKU_HOME"] = str(scratch / "home")
    registries = {}
    outcomes = Counter()
    for number, package in enumerate(packages):
        kind, _, rest = package.partition(":")
        if not rest:
            kind = "pypi"
            rest = package
        if kind not in REGISTRIES:
            sys.exit(f"{package}: the registries are {', '.join(REGISTRIES)}")
        if kind not in registries:
            registries[kind] = REGISTRIES[kind](scratch)
        name, _, chosen = rest.partition("@")
        if chosen:
            versions = chosen.split(",")
        else:
            versions = registries[kind].versions(name)
        outcomes.update(replay(registries[kind], name, versions, scratch / str(number)))
    print(f"\n{outcomes.total()} changes")
    for outcome, count in outcomes.most_common():
        print(f"{count:4} {outcome}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1:] or PACKAGES, Path(directory))
