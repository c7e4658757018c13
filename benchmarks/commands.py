"""Whole commands, in multiples of `python -c pass`, beside Backlog.md and Taskwarrior.

`make bench` runs this with the Python of an environment that has the wheel installed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from keiyaku import Contracts, World
from keiyaku.contract.record.entries import Abandoned, Cleaned
from keiyaku.contract.record.store import Repository
from keiyaku.sandbox.backends import registry
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site

KEIYAKU = str(Path(sys.executable).with_name("keiyaku"))
BACKLOG = shutil.which(
    "backlog", path=Path(__file__).parents[1] / ".tools/backlog/node_modules/.bin"
)
TASKWARRIOR = shutil.which("task")
GNU_TIME = shutil.which("time")
TERMS = "# {}\n## Objective\nAdd a file.\n## Verification\n```bash\ntrue\n```\n"
ROUNDS = 15
ROW_SECONDS = 3  # A slow command gets fewer rounds,
PATIENCE_SECONDS = 10  # and another program's is stopped after this long.
TARGETS = {1_000: (7, 9, 9), 10_000: (12, 14, 14), 100_000: (None, None, None)}


def run(argv, cwd, stdin=""):
    return subprocess.run(argv, cwd=cwd, input=stdin, text=True, capture_output=True, check=True)


def quartile(samples):
    """The lower one, since a busy machine only ever adds time."""
    return sorted(samples)[len(samples) // 4]


class Row:
    """Samples of one command, each taken just after one of a bare Python."""

    def __init__(self, name, target=None):
        self.name, self.target = name, target
        self.bare, self.seconds, self.megabytes = [], [], None

    def sample(self, argv, cwd, stdin=""):
        for samples, command in ((self.bare, [sys.executable, "-c", "pass"]), (self.seconds, argv)):
            started = time.perf_counter()
            done = run(command, cwd, stdin)
            samples.append(time.perf_counter() - started)
        return done.stdout

    def show(self):
        seconds, bare = quartile(self.seconds), quartile(self.bare)
        missed = "missed" if self.target and seconds / bare > self.target else ""
        print(
            f"{self.name:40}{seconds * 1000:7.0f}{bare * 1000:8.1f}{seconds / bare:8.1f}"
            f"{self.target or '':>8}{self.megabytes or '':>6}{len(self.seconds):6}  {missed}",
            flush=True,
        )


def measure(name, argv, cwd, target=None):
    """A first run, which is not timed, warms the caches. A second finds the peak memory."""
    row = Row(name, target)
    limit = [] if argv[0] == KEIYAKU else ["timeout", str(PATIENCE_SECONDS)]
    try:
        run([*limit, *argv], cwd)
    except subprocess.CalledProcessError as error:
        if not limit or error.returncode != 124:
            raise
        print(f"{name:40}stopped after {PATIENCE_SECONDS} s", flush=True)
        return
    if GNU_TIME:  # Our own `wait4` would count the memory that the child had before its exec.
        row.megabytes = int(run([GNU_TIME, "-f", "\n%M", *argv], cwd).stderr.split()[-1]) // 1024
    while len(row.seconds) < ROUNDS and sum(row.seconds) < ROW_SECONDS:
        row.sample(argv, cwd)
    row.show()


def repository(root):
    root.mkdir()
    (root / "README.md").write_text("A project.\n")
    for step in ("init -qb main", "add README.md", "commit -qm Begin"):
        run(["git", *step.split()], root)
    return root


def plan(count):
    """Number, whether it is done, and what it needs: chains of five whose first is done."""
    return [(n, n % 5 == 1, [] if n % 5 == 1 else [n - 1]) for n in range(1, count + 1)]


def keiyaku_tasks(root, count):
    directory = repository(root) / ".keiyaku/tasks"
    directory.mkdir(parents=True)
    for n, done, needs in plan(count):
        (directory / f"step-{n}.md").write_text(
            f"---\nid: task/step-{n}\ntitle: Step {n}\nstate: {'done' if done else 'open'}\n"
            f"priority: 2\nneeds: [{', '.join(f'task/step-{need}' for need in needs)}]\n"
            "createdAt: 2026-01-01T00:00:00.000Z\nupdatedAt: 2026-01-01T00:00:00.000Z\n---\n"
        )
    time.sleep(2)  # An index cannot yet trust the time of a file that has only just been written.
    ready = json.loads(run([KEIYAKU, "task", "ready", "--json"], root).stdout)
    assert ready["total"] == count // 5, ready["total"]
    for verb, target in zip(
        ("task ready", "task add Another", "status"), TARGETS[count], strict=True
    ):
        name = verb.removesuffix(" Another")
        measure(f"keiyaku {name}, {count:,}", [KEIYAKU, *verb.split()], root, target)


def backlog_tasks(root, count):
    run([BACKLOG, "init", "bench", "--defaults", "--integration-mode", "none"], repository(root))
    for setting in ("remoteOperations", "checkActiveBranches"):  # Keiyaku does neither.
        run([BACKLOG, "config", "set", setting, "false"], root)
    for n, done, needs in plan(count):
        (root / f"backlog/tasks/task-{n} - Step-{n}.md").write_text(
            f"---\nid: TASK-{n}\ntitle: Step {n}\nstatus: {'Done' if done else 'To Do'}\n"
            f"created_date: '2026-01-01 00:00'\n"
            f"dependencies: [{', '.join(f'TASK-{need}' for need in needs)}]\n---\n"
        )
    ready = [BACKLOG, "task", "list", "--ready", "--limit", "50", "--plain"]
    measure(f"  Backlog.md ready, {count:,}", ready, root)
    measure(f"  Backlog.md create, {count:,}", [BACKLOG, "task", "create", "Another"], root)


def taskwarrior_tasks(root, count):
    root.mkdir()
    (root / "rc").write_text(f"data.location={root}\n")
    with (
        (root / "pending.data").open("w") as pending,
        (root / "completed.data").open("w") as closed,
    ):
        # Its own format, since `task import` takes minutes over this many dependencies.
        for n, done, needs in plan(count):
            fields = {"description": f"Step {n}", "entry": 1767225600, "uuid": uuid.UUID(int=n)}
            fields |= {"status": "completed", "end": 1767225600} if done else {"status": "pending"}
            fields |= {"depends": uuid.UUID(int=needs[0])} if needs else {}
            line = " ".join(f'{key}:"{value}"' for key, value in fields.items())
            print(f"[{line}]", file=closed if done else pending)
    task = [TASKWARRIOR, f"rc:{root}/rc"]
    measure(f"  Taskwarrior ready, {count:,}", [*task, "ready", "limit:50"], root)
    measure(f"  Taskwarrior add, {count:,}", [*task, "add", "Another"], root)


def one_contract_after_another(root):
    repository(root)
    rows = bind, deliver, review = (
        Row("keiyaku bind", 16),
        Row("keiyaku deliver, with the check true", 25),
        Row("keiyaku review that lands", 20),
    )
    for n in range(ROUNDS):
        argv = [KEIYAKU, "bind", "-", "--gates", "verified,reviewed", "--json"]
        bound = json.loads(bind.sample(argv, root, TERMS.format(f"Work {n}")))
        Path(bound["worktree"], f"file-{n}").write_text(f"{n}\n")
        for step in ("add .", "commit -qm Work"):
            run(["git", *step.split()], bound["worktree"])
        deliver.sample([KEIYAKU, "deliver", bound["id"]], root)
        review.sample([KEIYAKU, "review", bound["id"], "--satisfied"], root)
        assert (root / f"file-{n}").exists()
    for row in rows:
        row.show()


def sandbox_start(root, name, target_ms):
    """All that confinement adds to `true`: the policy, the proxy, the start and the clearing up."""
    if registry.obstacle(name):
        print(f"The back end {name} does not work here, and is left out.")
        return
    os.environ["KEIYAKU_SANDBOX"] = name
    world = World.at(repository(root))
    workdir = root.with_name(f"{root.name}-work")
    workdir.mkdir()

    def seconds(number, confined):
        place = world.home / f"scratch/{name}-{number}"
        grant = Grant(workdir=workdir, writable=[workdir], place=place)
        started = time.perf_counter()
        with Site(world, grant, os.environ, confined) as site:
            assert site.run(["true"], 60, bool).exit_code == 0
        return time.perf_counter() - started

    row = Row(f"Starting a sandbox, {name}")
    for number in range(ROUNDS):
        started = time.perf_counter()
        run([sys.executable, "-c", "pass"], root)
        row.bare.append(time.perf_counter() - started)
        row.seconds.append(seconds(number, True) - seconds(number, False))
    row.show()
    if target_ms and quartile(row.seconds) * 1000 >= target_ms:
        print(f"  missed: its target is {target_ms} ms")
    del os.environ["KEIYAKU_SANDBOX"]


def long_history(root):
    """The closed contracts are written straight to the journal, as abandoned ones."""
    world = World.at(repository(root))
    opened = [Contracts.of(world).bind(TERMS.format(f"Open {n}")) for n in range(50)]
    journal = Repository(world).journal
    with journal.transaction():
        bound = journal.get(opened[0].id).bound
        for n in range(5_000):
            for entry in (bound, Abandoned("", None), Cleaned()):
                journal.append(f"kei/closed-{n}", entry)
    measure("keiyaku status, 50 open, 5,000 closed", [KEIYAKU, "status"], root, 14)


def main(scratch):
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(scratch), LANG="C.UTF-8")
    (scratch / ".gitconfig").write_text("[user]\nname = Benchmark\nemail = bench@example.invalid\n")
    others = {"Backlog.md": BACKLOG, "Taskwarrior": TASKWARRIOR, "GNU time (for memory)": GNU_TIME}
    for name in (name for name, program in others.items() if not program):
        print(f"{name} is not installed, and is left out.")
    print(f"{'':40}{'ms':>7}{'python':>8}{'ratio':>8}{'target':>8}{'MB':>6}{'runs':>6}")
    one_contract_after_another(scratch / "contracts")
    sandbox_start(scratch / "bubblewrap", "bubblewrap", 50)
    sandbox_start(scratch / "nono", "nono", None)
    long_history(scratch / "history")
    for count in TARGETS:
        keiyaku_tasks(scratch / f"keiyaku-{count}", count)
        if BACKLOG and count <= 10_000:
            backlog_tasks(scratch / f"backlog-{count}", count)
        if TASKWARRIOR and count <= 10_000:
            taskwarrior_tasks(scratch / f"taskwarrior-{count}", count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
