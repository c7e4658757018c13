"""Workers, landings and a watching run with examiners, under random SIGKILLs.

    python benchmarks/soak.py [MINUTES] [--listeners N] [--landers N] [--jobs N] [--keep DIR]

Exits 1 if a message or any work is lost, anything is done twice, false work lands, a process is
left, or processes, descriptors or disk pass their bounds.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from keiyaku import Tasks, World
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.contract.record.journal import Journal
from keiyaku.run_store import RunStore

KEIYAKU = [sys.executable, "-m", "keiyaku", "--json"]
MEAN_LIFE_SECONDS = 60
PATIENCE_SECONDS = 300  # A task that takes longer than this is stuck.
MOST_DESCRIPTORS = 128
MOST_PROCESSES_PER_LANE = 20
MOST_BYTES_AT_REST = 30e6
MOST_BYTES_PER_LANDING = 200e3

# The check fails in a workspace whose setup is stale. The stamp tells one setup from another.
SETUP = "mkdir -p .deps; cat locks/* > .deps/all; echo setup $(date +%s%N) > .deps/stamp"
CHECK = "cat locks/* | cmp - .deps/all && python -m pytest -q && cat .deps/stamp"
TERMS = "# {name}\n## Objective\nAdd.\n## Verification\n```sh\ntest -e {name}\n```\n"
PROJECT = {
    ".gitignore": ".deps/\n.keiyaku/\n__pycache__/\n.pytest_cache/\n",
    ".keiyaku/settings.json": json.dumps(
        {"worktree": {"create": [{"argv": ["sh", "-c", SETUP], "inputs": ["locks/*"]}]}}
    ),
    "locks/first": "first\n",
    "tests/test_first.py": "def test_first():\n    assert True\n",
}
WRITE_TEST = r"""
write_test() {
    printf 'from part_%s import double\n\n\ndef test_it():\n    assert %s\n' $n "$2" > tests/$1
}
"""
EXAMINER = r"""
n=$(grep -o 'part_[0-9]*' | head -1 | tr -dc 0-9)
write_test test_exam_$n.py 'double(21) == 42'
echo "The tests rely on part_$n.double."
"""
# Every third task is first delivered falsely, with a test that passes. Only its exam can tell.
# Every fifth changes an input of the setup.
WORKER = r"""
cat > /dev/null
n=$(basename "$PWD" | tr -dc 0-9)
answer='2 * number'
if (( n % 3 == 0 )) && [[ ! -e part_$n.py ]]; then answer='number + 2'; fi
if (( n % 5 == 0 )); then echo $n > locks/$n; fi
write_test test_own_$n.py 'double(2) == 4'
printf 'def double(number):\n    return %s\n' "$answer" > part_$n.py
echo "part_$n.double returns $answer"
"""
ARCHETYPES = {
    "listener": ["sh", "-c", 'read -r line; echo "$line" >> heard; sleep 3'],
    "builder": ["sh", "-c", 'touch "$(basename "$PWD")"'],
    "examiner": ["bash", "-c", WRITE_TEST + EXAMINER],
    "worker": ["bash", "-c", WRITE_TEST + WORKER],
}


class Kill(NamedTuple):
    at: float
    kind: str
    command: str


class Soak:
    def __init__(self, place, options):
        self.options = options
        self.place = place
        self.root = place / "project"
        self.home = place / "home"
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(place),
            "KEIYAKU_HOME": str(self.home),
            "SOAK": str(place),  # Sandboxes pass it on, so it marks every process of this World.
        }
        self.faults = []
        self.kills = []
        self.restarts = []  # Why contracts failed, and had to be run again by hand.
        self.most = Counter()
        self.task_numbers = count(1)
        self.tasks_are_over = threading.Event()
        self.create_project()
        os.environ["KEIYAKU_HOME"] = str(self.home)
        self.world = World.at(self.root)
        self.end = time.monotonic() + options.minutes * 60

    def create_project(self):
        files = {self.root / name: text for name, text in PROJECT.items()}
        for name, command in ARCHETYPES.items():
            text = f"---\nprovider: command\ncommand: {json.dumps(command)}\n---\n"
            files[self.home / f"akuma/{name}.md"] = text
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git("init", "-qb", "main")
        self.git("add", ".")
        identity = ("-c", "user.name=Soak", "-c", "user.email=soak@example.invalid")
        self.git(*identity, "commit", "-qm", "Begin")
        self.keiyaku("trust")

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.root, env=self.env, text=True)

    def once(self, *words):
        return subprocess.run([*KEIYAKU, *words], cwd=self.root, env=self.env, capture_output=True)

    def keiyaku(self, *words):
        """Again, for as long as it is the one that is killed."""
        while True:
            done = self.once(*words)
            if done.returncode >= 0:
                return json.loads(done.stdout)

    def expect(self, holds, claim):
        if not holds:
            self.faults.append(f"not so: {claim}")

    def own_processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SOAK") == str(self.place):
                    found.append(process)
        return found

    def kind_of(self, process):
        words = process.cmdline()
        if "--watch" in words:
            return "watching run"
        if "listener-" in process.cwd():
            return "listener"
        if any(word.split(".")[0] == "keiyaku" for word in words[:4]):
            return "keiyaku"
        return "sandboxed"

    def kill(self):
        """Each process runs the same risk, however many there are."""
        while time.monotonic() < self.end:
            time.sleep(1)
            own = self.own_processes()
            self.most["processes"] = max(self.most["processes"], len(own))
            for process in own:
                with suppress(psutil.Error):
                    self.most["descriptors"] = max(self.most["descriptors"], process.num_fds())
                    if process.name() != "git" and random.random() < 1 / MEAN_LIFE_SECONDS:
                        kill = Kill(time.time(), self.kind_of(process), " ".join(process.cmdline()))
                        process.kill()
                        self.kills.append(kill)

    def listen(self, number):
        place = self.place / f"listener-{number}"
        place.mkdir()
        worker = self.keiyaku("call", "listener", "--workdir", place, "--key", place.name)["id"]
        for sent in count(1):
            last = time.monotonic() > self.end + 3
            receipt = self.keiyaku("tell", worker, str(sent), "--key", str(sent))
            self.expect(receipt["ok"], f"a message is taken: {receipt}")
            if last:
                break
            time.sleep(random.uniform(1, 14))
        self.keiyaku("wait", worker)
        heard = [int(line) for line in (place / "heard").read_text().split()]
        turns = self.keiyaku("history", worker, "--limit", "100000")["rows"]
        cut = {
            int(said["text"]) for t in turns if t["ending"] != "answered" for said in t["messages"]
        }
        if heard != sorted(set(heard)) or set(range(1, sent + 1)) - {*heard, *cut}:
            self.faults.append(f"{worker} was sent {sent} messages, and heard {heard}")
        return sent, sent - len(heard)

    def land(self, lane):
        names = []
        while time.monotonic() < self.end:
            names.append(f"work-{lane}-{len(names)}")
            terms = self.place / f"{names[-1]}.md"
            terms.write_text(TERMS.format(name=names[-1]))
            bound = self.keiyaku("status", f"kei/{names[-1]}")
            while not bound["ok"]:
                self.once("bind", terms, "--gates", "verified")
                bound = self.keiyaku("status", f"kei/{names[-1]}")
            for _ in range(8):
                ran = self.keiyaku("run", bound["id"], "--worker", "builder")
                if ran.get("outcome") == "landed":
                    break
            else:
                self.faults.append(f"{names[-1]} did not land: {ran}")
            time.sleep(random.uniform(0, 8))
        return names

    def watch(self):
        words = ["run", "--ready", "--watch", "-j", str(self.options.jobs), "--check", CHECK]
        words += ["--gates", "verified", "--worker", "worker", "--examiner", "examiner"]
        ended = self.keiyaku(*words)
        self.expect(self.tasks_are_over.is_set(), f"the watch stays until it is stopped: {ended}")

    def feed(self, lane):
        """Add one task after another. Returns the numbers of those that it added."""
        tasks = Tasks.of(self.world)
        numbers = []
        while time.monotonic() < self.end:
            number = next(self.task_numbers)
            numbers.append(number)
            task = tasks.add(f"part-{number}", body=f"Add part_{number}.double(number).")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while tasks.show(task.id).state != "done":
                if time.monotonic() > deadline:
                    self.faults.append(f"{task.id} is stuck")
                    break
                self.restart_if_failed(f"kei/part-{number}")
                time.sleep(1)
        return numbers

    def restart_if_failed(self, contract):
        """A watch leaves a failed contract to its user, and a killed agent fails its contract."""
        runs = [run for run in RunStore(self.world).all() if contract in run.contracts]
        if not runs:
            return
        row = max(runs, key=lambda run: run.started_at).contracts[contract]
        if row.outcome == "failed":
            self.restarts.append(f"{contract}: {row.reason}")
            self.keiyaku("run", contract)

    def judge_history(self, names, numbers):
        parts = [f"part-{number}" for number in numbers]
        commits = [line.split() for line in self.git("log", "--format=%H %s").splitlines()[:-1]]
        landed = Counter(subject for _, subject in commits)
        self.expect(landed == Counter(names + parts), "everything landed once")
        copy = self.place / "copy"
        self.git("clone", "-q", ".", copy)
        for commit, subject in commits:
            changed = self.git("show", "--format=", "--name-only", commit).split()
            if subject not in parts:
                self.expect(changed == [subject], f"{subject} landed whole")
                continue
            number = int(subject.removeprefix("part-"))
            wanted = {f"part_{number}.py"}
            wanted |= {f"tests/test_{whose}_{number}.py" for whose in ("own", "exam")}
            if number % 5 == 0:
                wanted.add(f"locks/{number}")
            self.expect(set(changed) == wanted, f"{subject} landed with its exam: {changed}")
            self.git("-C", copy, "checkout", "-q", commit)
            code = (copy / f"part_{number}.py").read_text()
            self.expect("2 * number" in code, f"{subject} is not false")
            script = f"{SETUP}; {CHECK}"
            checked = subprocess.run(
                script, shell=True, cwd=copy, env=self.env, capture_output=True
            )
            self.expect(checked.returncode == 0, f"{subject} passes its check")

    def count_kills(self, start, end, kinds=("sandboxed", "keiyaku", "watching run")):
        return sum(start <= kill.at <= end and kill.kind in kinds for kill in self.kills)

    def judge_turns(self):
        """Only a kill cuts a turn short, and only a twice-killed check has work done again."""
        store = WorkerStore(self.world)
        turns = [
            store.turn(worker.id, number)
            for worker in store.all_workers()
            if worker.birth.archetype.name in ("worker", "examiner")
            for number in range(1, store.turn_count(worker.id) + 1)
        ]
        tally = Counter()
        last_said = {}
        for turn in sorted(turns, key=lambda turn: turn.started_at):
            if turn.ending != "answered":
                tally["cut short"] += 1
                kills = self.count_kills(turn.started_at - 1, turn.ended_at or time.time())
                self.expect(kills, f"a kill explains {turn}")
            elif turn.text in last_said:
                tally["repeated"] += 1
                kills = self.count_kills(last_said[turn.text], turn.started_at, ["sandboxed"])
                self.expect(kills >= 2, f"a check that was killed twice explains {turn}")
            elif "rely on" in turn.text:
                tally["exams"] += 1
            elif "number + 2" in turn.text:
                tally["false answers"] += 1
            else:
                tally["true answers"] += 1
            last_said[turn.text] = turn.ended_at
        print(f"{len(turns)} turns on tasks: {dict(tally)}")

    def judge_workspaces(self):
        check_runs = Journal(self.world).check_runs
        runs = [check_runs.get(number) for number in check_runs.sizes_before(time.time())]
        stamps = [line for run in runs for line in run.tail if line.startswith("setup ")]
        print(f"{len(stamps)} runs of the check passed on {len(set(stamps))} runs of the setup")
        self.expect(len(set(stamps)) < len(stamps), "setup is reused")

    def judge_remains(self, landings):
        state = self.world.state
        self.expect(not self.git("status", "--short"), "the checkout is clean")
        self.expect(not list(self.home.glob("worktrees/*/[!.]*")), "no worktree is left")
        self.expect(not list(self.home.glob("worktrees/*/.private/*")), "no private git is left")
        for path in state.glob("*.sqlite"):
            with closing(sqlite3.connect(path)) as database:
                verdict = database.execute("PRAGMA integrity_check").fetchone()
            self.expect(verdict == ("ok",), f"{path.name} is sound")
        size = sum(p.lstat().st_size for top in (state, self.home) for p in top.rglob("*"))
        print(f"at most {dict(self.most)}; {size / 1e6:.1f} MB of state")
        lanes = self.options.listeners + self.options.landers + self.options.jobs
        bounds = {
            "disk": size <= MOST_BYTES_AT_REST + MOST_BYTES_PER_LANDING * landings,
            "processes": self.most["processes"] <= MOST_PROCESSES_PER_LANE * lanes,
            "descriptors": self.most["descriptors"] <= MOST_DESCRIPTORS,
        }
        for name, holds in bounds.items():
            self.expect(holds, f"the bound on {name} holds")

    def run(self):
        options = self.options
        feeders = options.jobs + 1  # So a task is always waiting for a slot.
        with ThreadPoolExecutor(options.listeners + options.landers + feeders + 2) as pool:
            background = [pool.submit(self.kill), pool.submit(self.watch)]
            listeners = pool.map(self.listen, range(options.listeners))
            landers = pool.map(self.land, range(options.landers))
            try:
                numbers = [
                    number for lane in pool.map(self.feed, range(feeders)) for number in lane
                ]
                names = [name for lane in landers for name in lane]
            finally:
                self.tasks_are_over.set()
                while not background[1].done():
                    self.keiyaku("stop", "--all")
                    time.sleep(1)
            sent, cut = map(sum, zip(*listeners, strict=True))
            for future in background:
                future.result()
        self.keiyaku("status")
        _, left = psutil.wait_procs(self.own_processes(), timeout=20)
        self.expect(not left, f"no process is left: {left}")
        (self.place / "kills.json").write_text(json.dumps(self.kills, indent=1))
        print(f"{len(self.kills)} kills: {dict(Counter(kill.kind for kill in self.kills))}")
        print(f"{len(numbers)} examined tasks, {len(names)} other landings, {sent} messages")
        print(f"{cut} messages were cut short by a kill, and are shown as such")
        print(f"{len(self.restarts)} failed contracts were run again", *self.restarts, sep="\n  ")
        self.judge_turns()
        self.judge_workspaces()
        self.judge_remains(len(names) + len(numbers))
        self.judge_history(names, numbers)
        print(*self.faults or ["no fault"], sep="\n")
        return bool(self.faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--listeners", type=int, default=24, help="workers that are sent messages")
    parser.add_argument("--landers", type=int, default=3, help="runs of one contract at a time")
    parser.add_argument("--jobs", type=int, default=3, help="the watching run's -j")
    parser.add_argument("--keep", type=Path, help="a new directory to work in, which is kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return Soak(Path(options.keep or scratch).resolve(), options).run()


if __name__ == "__main__":
    sys.exit(main())
