"""What verification costs beyond the check itself, through the real command.

    python benchmarks/overhead.py                     every row
    python benchmarks/overhead.py code --samples 1    one row
    python benchmarks/overhead.py --project DIR --setup 'uv sync' --inputs uv.lock \\
        --check 'uv run pytest' --code-patch a.patch --test-patch b.patch

The Python that runs this must have Keiyaku and pytest. A project of your own is cloned, and is
never changed. Its test patch must apply after its code patch.
"""

import argparse
import fcntl
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

KEIYAKU = [sys.executable, "-m", "keiyaku"]
PYTHON = shlex.quote(sys.executable)
TERMS = "# Work {}\n## Objective\nChange the code.\n## Verification\n```bash\n{}\n```\n"
TESTS = 50
AT_ONCE = 12

INSTALL = """\
import os
import time

started = time.monotonic()
for package in range(200):
    os.makedirs(f"installed/package_{package}", exist_ok=True)
    for module in range(50):
        with open(f"installed/package_{package}/module_{module}.py", "w") as file:
            file.write(f"VALUE = {module}\\n" * 40)
time.sleep(max(0, 3 - (time.monotonic() - started)))
"""

# The suite keeps its own tally, so a run counts even if Keiyaku cancels it or does not store it.
CONFTEST = """\
import time
import uuid

import pytest

RUN = uuid.uuid4().hex


def tally(event):
    with open({tally!r}, "a") as file:
        file.write(f"{{event}} {{RUN}}\\n")


tally("start")


@pytest.fixture(autouse=True)
def work():
    from package_199 import module_49

    assert module_49.VALUE == 49
    tally("test")
    time.sleep({idle})
    until = time.process_time() + {busy}
    while time.process_time() < until:
        pass
"""
CODE = "def scale(number):\n    return number * {}\n"
TEST = "from app import {0}\n\n\ndef test_{0}():\n    assert {0}.scale(2) == {1}\n"
DATA_TEST = """\
from pathlib import Path

from app import {0}


def test_{0}():
    expected = Path(__file__).with_name("data").joinpath("{0}.txt").read_text()
    assert {0}.scale(2) == int(expected)
"""


def run(argv, cwd, stdin=""):
    done = subprocess.run(argv, cwd=cwd, input=stdin, text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, argv))} failed in {cwd}:\n{done.stdout}{done.stderr}")
    return done.stdout


def shell(script, cwd):
    return run(["bash", "-ec", script], cwd)


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def write(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def commit(root):
    shell("git add -A && git commit -qm Work", root)


def show(name, figure, target, detail):
    verdict = ""
    if target is not None:
        verdict = f"target {target:.3g}"
        if figure > target:
            verdict += ", missed"
    print(f"{name:44}{figure:7.2f}  {verdict:21}{detail}", flush=True)


def show_ratio(name, pairs, target):
    """Each pair is the seconds of a command, and of what it is compared with just after it."""
    ours = median(pair[0] for pair in pairs)
    bare = median(pair[1] for pair in pairs)
    show(name, ours / bare, target, f"{ours:.2f} s over {bare:.2f} s, median of {len(pairs)}")


class Project:
    """A repository whose main checkout has had its setup, and is the warm checkout."""

    def __init__(self, root, setup, inputs, check):
        self.root = root
        self.check = check
        self.contracts = 0
        if setup:
            hook = {"argv": ["bash", "-ec", setup]}
            if inputs:
                hook["inputs"] = inputs
            write(root, {".keiyaku/settings.json": json.dumps({"worktree": {"create": [hook]}})})
            commit(root)
            shell(setup, root)
        shell(check, root)

    def bind(self):
        self.contracts += 1
        argv = [*KEIYAKU, "bind", "-", "--gates", "verified", "--json"]
        bound = json.loads(run(argv, self.root, TERMS.format(self.contracts, self.check)))
        return bound["id"], Path(bound["worktree"])

    def prepare(self, files, patch=None):
        contract, worktree = self.bind()
        write(worktree, files)
        if patch:
            run(["git", "apply", patch], worktree)
        commit(worktree)
        return contract

    def start(self, *arguments):
        argv = [*KEIYAKU, *arguments, "--json"]
        return subprocess.Popen(
            argv, cwd=self.root, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def land(self, *contracts, proven=False):
        for process in [self.start("deliver", contract) for contract in contracts]:
            result = landed(process)
            if proven and result["proof"]["status"] != "proven":
                sys.exit(f"The delivery was not proven: {result['proof']}")

    def beside_the_check(self, contract, proven=False):
        seconds = timed(lambda: self.land(contract, proven=proven))
        # The driver may still be deleting the worktree, which would slow the bare check.
        with (self.root / ".git/keiyaku/contracts/queues/main/lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        return seconds, timed(shell, self.check, self.root)


def landed(process):
    output, errors = process.communicate()
    result = json.loads(output or "{}")
    if result.get("state") != "landed":
        sys.exit(f"The work did not land:\n{output}{errors}")
    return result


class Generated(Project):
    """The benchmark's own project, after a first landing."""

    def __init__(self, scratch, options, files, suite_seconds):
        root = Path(tempfile.mkdtemp(prefix="project-", dir=scratch))
        self.tally = scratch / "tally" / root.name
        self.features = 0
        each = max(0, suite_seconds - 0.3) / TESTS  # The rest is pytest's own start.
        shares = {"idle": 0, "busy": each}
        if options.idle:
            shares = {"idle": each, "busy": 0}
        sources = {
            ".gitignore": "installed/\n__pycache__/\n.pytest_cache/\n",
            "pytest.ini": "[pytest]\ntestpaths = tests\npythonpath = . installed\n",
            "install.py": INSTALL,
            "requirements.lock": "packages 1.0\n",
            "app/__init__.py": "",
            "tests/conftest.py": CONFTEST.format(tally=str(self.tally), **shares),
        }
        for number in range(TESTS):
            sources[f"app/part_{number}.py"] = CODE.format(number)
            sources[f"tests/test_part_{number}.py"] = TEST.format(f"part_{number}", number * 2)
        for number in range(files - len(sources)):
            name = f"lib/area_{number // 2000}/unit_{number // 40}/file_{number}.py"
            sources[name] = f"VALUE_{number} = {number}\n" * 20
        write(root, sources)
        shell("git init -qb main && git add -A && git -c gc.auto=0 commit -qm Begin", root)
        shell("git gc -q", root)
        inputs = ["install.py", "requirements.lock"]
        if options.without_inputs:
            inputs = []
        super().__init__(root, f"{PYTHON} install.py", inputs, f"{PYTHON} -m pytest -q")
        self.land(self.prepare(self.code()))

    def code(self):
        self.features += 1
        return {"app/part_1.py": f"{CODE.format(1)}\n\nREVISION = {self.features}\n"}

    def feature(self, with_data=False):
        self.features += 1
        name = f"feature_{self.features}"
        files = {f"app/{name}.py": CODE.format(7), f"tests/test_{name}.py": TEST.format(name, 14)}
        if with_data:
            files[f"tests/test_{name}.py"] = DATA_TEST.format(name)
            files[f"tests/data/{name}.txt"] = "14\n"
        return files

    def count(self, action):
        """The suites that `action` ran, and how often it started pytest.

        A run of some tests counts as their share of the suite as it was before.
        """
        size = len(list(self.root.glob("tests/test_*.py")))
        self.tally.write_text("")
        action()
        lines = self.tally.read_text().splitlines()
        tests = Counter(line for line in lines if line.startswith("test"))
        suites = sum(min(1, ran / size) for ran in tests.values())
        return suites, sum(line.startswith("start") for line in lines)


def code_only(project, samples):
    pairs = [project.beside_the_check(project.prepare(project.code())) for _ in range(samples)]
    show_ratio("deliver, code only", pairs, 1.25)


def adding_a_test(project, samples):
    pairs = []
    for _ in range(samples):
        pairs.append(project.beside_the_check(project.prepare(project.feature()), proven=True))
    show_ratio("deliver that adds a test", pairs, 1.5)


def at_once(project, name, with_data, target):
    contracts = [project.prepare(project.feature(with_data)) for _ in range(AT_ONCE)]
    suites, starts = project.count(lambda: project.land(*contracts, proven=True))
    show(name, suites / AT_ONCE, target, f"{suites:.1f} suites in {starts} starts of pytest")


def tests_at_once(project, _samples):
    at_once(project, f"Suites a landing, {AT_ONCE} add tests", False, 1.5)


def data_at_once(project, _samples):
    at_once(project, f"Suites a landing, {AT_ONCE} add test data too", True, 2)


def after_accepting(project, _samples):
    changed = {"app/part_2.py": CODE.format(9), "tests/test_part_2.py": TEST.format("part_2", 18)}
    contract = project.prepare(changed)
    held = json.loads(project.start("deliver", contract).communicate()[0])
    if held.get("state") == "landed":
        sys.exit("A change of what a test expects landed without being accepted.")
    accept = ("review", contract, "--satisfied", "--accept-test-changes")
    _, starts = project.count(lambda: landed(project.start(*accept)))
    show("Runs after --accept-test-changes", starts, 0, "")


def unchanged_tree(project, _samples):
    contract = project.prepare(project.feature())
    run([*KEIYAKU, "audit", contract], project.root)
    _, starts = project.count(lambda: project.land(contract, proven=True))
    show("Runs for a tree that passed an audit", starts, 0, "")


def binding(project, samples):
    pairs = []
    for number in range(samples):
        add = ["git", "worktree", "add", "--detach", f"{project.root}-plain-{number}"]
        pairs.append((timed(project.bind), timed(run, add, project.root)))
    show_ratio("bind, over git worktree add", pairs, 2)


def growth(scratch, options):
    """The tests do no work here, since the suite's noise would hide a difference of overheads."""
    overheads = []
    statuses = []
    for files in (options.files, options.files * 10):
        project = Generated(scratch, options, files, 0)
        extra = []
        for _ in range(options.samples):
            seconds, bare = project.beside_the_check(project.prepare(project.code()))
            extra.append(seconds - bare)
        overheads.append(median(extra))
        statuses.append(median(timed(run, ["git", "status"], project.root) for _ in range(5)))
    detail = "overhead {:.2f} s to {:.2f} s, git status {:.3f} s to {:.3f} s"
    show(
        "Overhead's growth with ten times the files",
        overheads[1] / overheads[0],
        statuses[1] / statuses[0],
        detail.format(*overheads, *statuses),
    )


ROWS = {
    "code": code_only,
    "test": adding_a_test,
    "accept": after_accepting,
    "unchanged": unchanged_tree,
    "stack": tests_at_once,
    "data": data_at_once,
    "bind": binding,
}


def generated_project(scratch, options):
    chosen = options.rows or [*ROWS, "growth"]
    rows = [row for name, row in ROWS.items() if name in chosen]
    if rows:
        project = Generated(scratch, options, options.files, options.suite_seconds)
        for row in rows:
            row(project, options.samples)
    if "growth" in chosen:
        growth(scratch, options)


def own_project(scratch, options):
    root = scratch / "project"
    run(["git", "clone", "-q", options.project.resolve(), root], scratch)
    shell("git checkout -qB main && git remote remove origin", root)
    inputs = options.inputs
    if options.without_inputs:
        inputs = []
    project = Project(root, options.setup, inputs, options.check)
    start = shell("git rev-parse HEAD", root).strip()
    code = []
    test = []
    fresh = []
    for number in range(options.samples):
        if number:
            shell(f"git read-tree -u --reset {start} && git commit -qm 'Begin again'", root)
        # This is the first landing. Its file also keeps each sample's trees from being known.
        project.land(project.prepare({f"sample-{number}.txt": f"{number}\n"}))
        shell(options.check, root)
        code.append(project.beside_the_check(project.prepare({}, options.code_patch.resolve())))
        contract = project.prepare({}, options.test_patch.resolve())
        test.append(project.beside_the_check(contract, proven=True))
        script = f"git clone -q project clone-{number}\ncd clone-{number}\n"
        seconds = timed(shell, f"{script}{options.setup}\n{options.check}", scratch)
        fresh.append((seconds, test[-1][1]))
    show_ratio("deliver, code only", code, 1.25)
    show_ratio("deliver that adds a test", test, 1.5)
    show_ratio("Fresh clone, setup and test", fresh, None)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", help=f"any of {', '.join(ROWS)} and growth")
    add("--samples", type=int, default=3)
    add("--files", type=int, default=20_000)
    add("--suite-seconds", type=float, default=5)
    add("--idle", action="store_true", help="the tests wait, and leave the processor free")
    add("--without-inputs", action="store_true", help="the setup declares no inputs")
    add("--keep", type=Path, help="work in this new directory, and leave it there")
    add("--project", type=Path, help="measure this repository instead")
    add("--setup", default="")
    add("--inputs", nargs="*", default=[])
    add("--check")
    add("--code-patch", type=Path)
    add("--test-patch", type=Path)
    options = parser.parse_args()
    for name in set(options.rows) - {*ROWS, "growth"}:
        parser.error(f"there is no row {name}")
    if options.project and not (options.check and options.code_patch and options.test_patch):
        parser.error("--project needs --check, --code-patch and --test-patch")
    return options


def main(scratch, options):
    (scratch / "tally").mkdir(parents=True)
    settings = {"sandbox": {"writable": [str(scratch / "tally")]}}
    write(scratch, {"home/settings.json": json.dumps(settings)})
    os.environ["KEIYAKU_HOME"] = str(scratch / "home")
    for role in ("AUTHOR", "COMMITTER"):
        os.environ[f"GIT_{role}_NAME"] = "Benchmark"
        os.environ[f"GIT_{role}_EMAIL"] = "benchmark@example.invalid"
    if options.project:
        own_project(scratch, options)
    else:
        generated_project(scratch, options)


if __name__ == "__main__":
    given = parse_options()
    if given.keep:
        main(given.keep.resolve(), given)
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            main(Path(directory), given)
