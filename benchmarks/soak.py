"""Thirty workers, landings, and a SIGKILL to one of their processes every second or so.

    python benchmarks/soak.py [MINUTES]

Exits 1 if a message or any work is lost, anything is done twice, or a process is left.
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

LISTENERS, LANDERS = 26, 4
ARCHETYPES = {
    "listener": ["sh", "-c", 'read -r line; echo "$line" >> heard; sleep 3'],
    "builder": ["sh", "-c", 'touch "$(basename "$PWD")"'],
}


class Soak:
    def __init__(self, place, minutes):
        self.root, self.home = place / "project", place / "home"
        self.end = time.monotonic() + minutes * 60
        self.env = {"PATH": os.environ["PATH"], "HOME": str(place), "KEIYAKU_HOME": str(self.home)}
        self.faults, self.kills, self.most_processes = [], 0, 0
        (self.home / "akuma").mkdir(parents=True)
        for name, command in ARCHETYPES.items():
            text = f"---\nprovider: command\ncommand: {json.dumps(command)}\n---\n"
            (self.home / f"akuma/{name}.md").write_text(text)
        self.root.mkdir()
        self.git("init", "-qb", "main")
        identity = ("-c", "user.name=Soak", "-c", "user.email=soak@example.invalid")
        self.git(*identity, "commit", "-qm", "Begin", "--allow-empty")

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.root, env=self.env, text=True)

    def keiyaku(self, *words):
        """Again, for as long as it is the one that is killed."""
        while True:
            command = [sys.executable, "-m", "keiyaku", "--json", *words]
            done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True)
            if done.returncode >= 0:
                return json.loads(done.stdout)

    def own_processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("KEIYAKU_HOME") == str(self.home):
                    found.append(process)
        return found

    def kill(self):
        while time.monotonic() < self.end:
            time.sleep(random.uniform(0.3, 2))
            own = self.own_processes()
            self.most_processes = max(self.most_processes, len(own))
            with suppress(psutil.Error, IndexError):
                random.choice([p for p in own if p.name() != "git"]).kill()
                self.kills += 1

    def listen(self, number):
        (place := self.root.with_name(f"listener-{number}")).mkdir()
        worker = self.keiyaku("call", "listener", "--workdir", place, "--key", place.name)["id"]
        for sent in count(1):
            last = time.monotonic() > self.end + 3
            if not (receipt := self.keiyaku("tell", worker, str(sent), "--key", str(sent)))["ok"]:
                self.faults.append(receipt)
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
            terms = self.root.with_name(f"{names[-1]}.md")
            terms.write_text(f"# {names[-1]}\n## Objective\nAdd.\n## Verification\n```sh\nls\n```")
            bound = self.keiyaku("status", f"kei/{names[-1]}")
            while not bound["ok"]:
                command = [sys.executable, "-m", "keiyaku", "bind", terms, "--gates", "verified"]
                subprocess.run(command, cwd=self.root, env=self.env, capture_output=True)
                bound = self.keiyaku("status", f"kei/{names[-1]}")
            for _ in range(8):
                ran = self.keiyaku("run", bound["id"], "--worker", "builder")
                if ran.get("outcome") == "landed":
                    break
            else:
                self.faults.append(ran)
            time.sleep(random.uniform(0, 8))
        return names

    def run(self):
        with ThreadPoolExecutor(LISTENERS + LANDERS + 1) as pool:
            pool.submit(self.kill)
            listeners = pool.map(self.listen, range(LISTENERS))
            names = [name for lane in pool.map(self.land, range(LANDERS)) for name in lane]
            sent, cut = map(sum, zip(*listeners, strict=True))
        self.keiyaku("status")
        psutil.wait_procs(self.own_processes(), timeout=20)
        landed = Counter(self.git("log", "--format=%s").split()[:-1])
        state = self.root / ".git/keiyaku"
        checks = {
            "landed once each": landed == Counter(names),
            "files whole": sorted(self.git("ls-files").split()) == sorted(names),
            "checkout clean": not self.git("status", "--short"),
            "no process left": not self.own_processes(),
            "no worktree left": not list(self.home.glob("worktrees/*/[!.]*")),
            "no private git left": not list(self.home.glob("worktrees/*/.private/*")),
            "databases sound": all(
                sqlite3.connect(path).execute("PRAGMA integrity_check").fetchone() == ("ok",)
                for path in state.glob("*.sqlite")
            ),
        }
        self.faults += [f"not so: {name}" for name, holds in checks.items() if not holds]
        size = sum(p.lstat().st_size for top in (state, self.home) for p in top.rglob("*"))
        print(f"{self.kills} kills, {len(names)} landings, {sent} messages")
        print(f"{cut} messages were cut short by a kill, and are shown as such")
        print(f"at most {self.most_processes} processes; {size / 1e6:.1f} MB of state")
        print(*self.faults or ["no fault"], sep="\n")
        return bool(self.faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(Soak(Path(scratch).resolve(), float([*sys.argv, 20][1])).run())
