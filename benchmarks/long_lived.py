"""`run --ready`, `mcp`, `status --watch` and `events --follow` side by side, at `ulimit -n 256`.

    python benchmarks/long_lived.py [TASKS]

Exits 1 if a task does not land, a process dies, or its descriptors or memory keep growing.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

DESCRIPTORS = 256
SAMPLE_SECONDS = 0.25
# What may be added between the second quarter of the run and its last.
MORE_DESCRIPTORS = 8
MORE_MEMORY = 1.2
BUILDER = ["sh", "-c", 'touch "$(basename "$PWD")"']


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


class Project:
    def __init__(self, place, tasks):
        self.root = place / "project"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(place), "LANG": "C.UTF-8"}
        identity = "[user]\nname = Soak\nemail = soak@example.invalid\n"
        (place / ".gitconfig").write_text(identity)
        archetype = place / ".keiyaku/akuma/builder.md"
        archetype.parent.mkdir(parents=True)
        archetype.write_text(f"---\nprovider: command\ncommand: {json.dumps(BUILDER)}\n---\n")
        self.root.mkdir()
        self.call("git", "init", "-qb", "main")
        self.call("git", "commit", "-qm", "Begin", "--allow-empty")
        add = "import keiyaku as k; t = k.Tasks.of(k.World.at())\n"
        add += f"for n in range({tasks}): t.add(f'Work {{n}}')"
        self.call(sys.executable, "-c", add)

    def call(self, *argv):
        return subprocess.check_output(argv, cwd=self.root, env=self.env, text=True)

    def start(self, *words, stdout=subprocess.DEVNULL):
        return psutil.Popen(
            [sys.executable, "-m", "keiyaku", *words],
            cwd=self.root,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            text=True,
            preexec_fn=limit_descriptors,
        )


class McpClient:
    def __init__(self, server):
        self.server = server
        self.calls = 0
        client = {"name": "soak", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send({"method": "notifications/initialized"})

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def ask(self, method, **params):
        self.calls += 1
        self.send({"id": self.calls, "method": method, "params": params})
        return json.loads(self.server.stdout.readline())["result"]


def growth_faults(name, samples):
    """Start-up is left out, by comparing the second quarter of the samples with the last."""
    quarter = len(samples) // 4
    early_files, early_memory = map(median, zip(*samples[quarter : 2 * quarter], strict=True))
    late_files, late_memory = map(median, zip(*samples[-quarter:], strict=True))
    most = max(files for files, _ in samples)
    print(
        f"{name:16} descriptors {early_files:.0f} -> {late_files:.0f} (most {most}), "
        f"memory {early_memory / 1e6:.1f} -> {late_memory / 1e6:.1f} MB"
    )
    faults = []
    if late_files > early_files + MORE_DESCRIPTORS:
        faults.append(f"the descriptors of {name} grow")
    if late_memory > early_memory * MORE_MEMORY:
        faults.append(f"the memory of {name} grows")
    return faults


def soak(place, tasks):
    project = Project(place, tasks)
    options = ("--worker", "builder", "--check", "true", "--gates", "verified", "-j", "4")
    options += ("--proof", "none")
    processes = {
        "mcp": project.start("mcp", stdout=subprocess.PIPE),
        "status --watch": project.start("status", "--watch"),
        "events --follow": project.start("events", "--follow"),
        "run --ready": project.start("run", "--ready", *options),
    }
    samples = {name: [] for name in processes}
    faults = []
    try:
        client = McpClient(processes["mcp"])
        while all(process.poll() is None for process in processes.values()):
            board = client.ask("tools/call", name="board_status", arguments={})
            if not board["structuredContent"]["ok"]:
                faults.append(board)
            try:
                for name, process in processes.items():
                    samples[name].append((process.num_fds(), process.memory_info().rss))
            except psutil.Error:  # The run has just ended.
                break
            time.sleep(SAMPLE_SECONDS)
        for name, process in processes.items():
            if name != "run --ready" and process.poll() is not None:
                faults.append(f"{name} died")
        processes["run --ready"].wait()
    finally:
        for process in processes.values():
            if process.poll() is None:
                process.terminate()
                process.wait()
    landed = len(project.call("git", "ls-files").split())
    print(f"{landed} of {tasks} tasks landed; {client.calls} calls over MCP")
    if landed != tasks:
        faults.append("not every task landed")
    for name, own in samples.items():
        faults += growth_faults(name, own)
    print(*faults or ["no fault"], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(soak(Path(scratch).resolve(), int([*sys.argv, 200][1])))
