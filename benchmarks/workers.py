"""What supervision costs, measured with `command` workers in a scratch World.

python benchmarks/workers.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from keiyaku import Akumas, World
from keiyaku.akuma.model.events import Command, FileChange
from keiyaku.akuma.store import turns
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor.lifecycle import ENTRY

ROUNDS = 20
CROWD = 100
MB = 1e6


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit("a worker never got there")
        time.sleep(0.005)
    return value


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def show(what, samples, unit):
    middle = median(samples)
    figures = f"median {middle * 1000:.1f} ms, worst {max(samples) * 1000:.1f} ms"
    print(f"{what}: {figures} ({middle / unit:.2f} starts of Python)")


def to_supervisor(akumas, root):
    """From before `tell --interrupt` until the busy program has the signal that it causes."""
    worker, ready, heard = akumas.call("bash"), root / "ready", root / "heard"
    worker.tell("trap 'echo $EPOCHREALTIME > heard; exit' TERM; sleep 60 & : > ready; wait")
    until(ready.exists)
    sent = time.time()
    worker.tell("true", interrupt=True)
    worker.idle()
    delay = float(heard.read_text()) - sent
    for path in ready, heard:
        path.unlink()
    return delay


def to_waiter(akumas):
    """From the program's last line until `ask` has returned it."""
    worker = akumas.call("bash")
    written = float(worker.ask("echo $EPOCHREALTIME").answer)
    delay = time.time() - written
    worker.idle()
    return delay


def supervisors():
    return [child for child in psutil.Process().children() if ENTRY in child.cmdline()]


def crowd(akumas, root):
    os.mkfifo(root / "hold")
    with open(root / "hold", "r+b", buffering=0):  # Closing it lets every worker finish.
        for number in range(CROWD):
            akumas.call("bash", f"(: > began.{number}; exec cat) < hold")
        until(lambda: len(list(root.glob("began.*"))) == CROWD)
        found = supervisors()
        resident = max(process.memory_info().rss for process in found)
        family = [each for one in found for each in (one, *one.children(recursive=True))]
        shared = sum(process.memory_full_info().pss for process in family) / CROWD
    print(
        f"{len(found)} workers at once: the largest supervisor has {resident / MB:.1f} MB resident"
    )
    print(
        f"  with keeper, sandbox and program, shared pages counted once: {shared / MB:.1f} MB each"
    )
    rows = akumas.wait(["aku/"], until="all").rows
    _, left = psutil.wait_procs(family, timeout=30)
    print(f"{sum(row.life == 'asleep' for row in rows)} workers asleep: {len(left)} processes")


def status(akumas):
    store, workers = WorkerStore(akumas.session.world), {}
    for count in 100, 100_000:
        worker = workers[count] = akumas.call("bash", "true")
        worker.idle()
        with store.transaction():
            for n in range(count):
                event = FileChange(f"file{n}") if n % 2 else Command("make", 0, "ok")
                turns.record(store, worker.id, 1, event)
    rounds = [[timed(worker.status) for worker in workers.values()] for _ in range(500)]
    few, many = map(median, zip(*rounds, strict=True))
    figures = f"{few * 1000:.2f} ms after 100 events, {many * 1000:.2f} ms after 100,000"
    print(f"status: {figures} (ratio {many / few:.2f})")


def main(scratch):
    root, home = scratch / "project", scratch / "home"
    subprocess.run(["git", "init", "-q", root], check=True)
    (home / "akuma").mkdir(parents=True)
    (home / "akuma/bash.md").write_text("---\nprovider: command\ncommand: [bash]\n---\n")
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(home), KEIYAKU_HOME=str(home))
    akumas = Akumas.of(World.at(root))
    print(f"{os.cpu_count()} cores, {akumas.call('bash').status().confinement}")
    python = [sys.executable, "-c", ""]
    unit = median(timed(lambda: subprocess.run(python, check=True)) for _ in range(ROUNDS))
    try:
        show("message to supervisor", [to_supervisor(akumas, root) for _ in range(ROUNDS)], unit)
        show("answer to waiter", [to_waiter(akumas) for _ in range(ROUNDS)], unit)
        status(akumas)
        crowd(akumas, root)
    finally:
        akumas.kill(["aku/"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
