"""How long the pages of `keiyaku web` take, as a client on this machine sees it."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import requests
from playwright.sync_api import sync_playwright

from keiyaku import Contracts, World

KEIYAKU = str(Path(sys.executable).with_name("keiyaku"))
ROUNDS = 40


def repository(root):
    root.mkdir()
    (root / "README.md").write_text("A project.\n")
    for step in ("init -qb main", "add README.md", "commit -qm Begin"):
        subprocess.run(["git", *step.split()], cwd=root, check=True)
    return root


@contextmanager
def serving(root):
    """Gives `fetch(path)`, which returns a page's text and the seconds that it took."""
    command = [KEIYAKU, "web", "--no-open"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=root, text=True, **pipes) as server:
        try:
            client = requests.Session()
            client.trust_env = False
            inbox = client.get(server.stdout.readline().strip()).url

            def fetch(path=""):
                started = time.perf_counter()
                response = client.get(inbox + path)
                response.raise_for_status()
                return response.text, time.perf_counter() - started

            fetch.address = inbox
            fetch.cookies = client.cookies
            yield fetch
        finally:
            server.send_signal(signal.SIGTERM)


def median(samples):
    return sorted(samples)[len(samples) // 2]


def with_tasks(root, count):
    """Chains of five, whose first is ready."""
    directory = repository(root) / ".keiyaku/tasks"
    directory.mkdir(parents=True)
    for number in range(count):
        needs = ""
        if number % 5:
            needs = f"task/step-{number - 1}"
        (directory / f"step-{number}.md").write_text(
            f"---\nid: task/step-{number}\ntitle: Step {number}\nstate: open\n"
            f"priority: 2\nneeds: [{needs}]\n"
            "createdAt: 2026-01-01T00:00:00.000Z\nupdatedAt: 2026-01-01T00:00:00.000Z\n---\n"
        )
    subprocess.run([KEIYAKU, "task", "ready"], cwd=root, check=True, capture_output=True)
    return root


def inbox(scratch):
    small = with_tasks(scratch / "small", 10)
    large = with_tasks(scratch / "large", 10_000)
    few = []
    many = []
    with serving(small) as fetch_small, serving(large) as fetch_large:
        assert "1992 more in the plan" in fetch_large()[0]
        # In turns, so that a busy machine slows both alike, and over several of the server's own
        # looks at the task files.
        for _ in range(ROUNDS):
            time.sleep(0.1)
            few.append(fetch_small()[1])
            many.append(fetch_large()[1])
    print(f"inbox, 10 tasks:     {median(few) * 1000:6.1f} ms")
    print(f"inbox, 10,000 tasks: {median(many) * 1000:6.1f} ms, at worst {max(many) * 1000:.0f}")
    print(f"ratio:               {median(many) / median(few):6.2f}")


def with_a_long_change(root):
    """Ten files of Python from the standard library, with 2,500 lines removed and as many added."""
    repository(root)
    source = Path(argparse.__file__).read_text().splitlines()
    source = [line for line in source if line.strip()] * 2
    files = {f"part_{number}.py": source[number * 250 :][:250] for number in range(10)}
    for name, lines in files.items():
        (root / name).write_text("".join(f"{line}  # Old.\n" for line in lines))
    for step in ("add .", "commit -qm Parts"):
        subprocess.run(["git", *step.split()], cwd=root, check=True)
    contracts = Contracts.of(World.at(root))
    worktree = Path(contracts.bind("# Long\n\n## Objective\nChange much.\n").worktree)
    for name, lines in files.items():
        (worktree / name).write_text("".join(f"{line}  # New.\n" for line in lines))
    contracts.deliver("long", include_dirty=True)
    return root


def review(scratch):
    """From the request until the page's scripts have run and it has been drawn."""
    drawn = """new Promise((resolve) => requestAnimationFrame(
        () => setTimeout(() => resolve(performance.now()))))"""
    opened = []
    coloured = []
    with serving(with_a_long_change(scratch / "long")) as fetch, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        cookies = [{"name": c.name, "value": c.value, "url": fetch.address} for c in fetch.cookies]
        page.context.add_cookies(cookies)
        page.goto(fetch.address)
        for _ in range(7):
            page.goto(f"{fetch.address}kei/long")
            opened.append(page.evaluate(drawn))
            page.locator("[data-plain]").first.wait_for(state="detached")
            coloured.append(page.evaluate(drawn))
            assert page.locator(".ln").count() == 5000
    print(f"review, 5,000 lines: {median(opened):6.0f} ms, and {opened[0]:.0f} the first time")
    print(f"all in colour:       {median(coloured):6.0f} ms")


MEASURES = {"review": review, "inbox": inbox}


def main():
    """The arguments name what to measure. With none, everything is."""
    with tempfile.TemporaryDirectory() as scratch:
        identity = "[user]\nname = Bench\nemail = bench@example.invalid\n"
        Path(scratch, ".gitconfig").write_text(identity)
        os.environ["HOME"] = scratch
        for name in sys.argv[1:] or MEASURES:
            MEASURES[name](Path(scratch))


if __name__ == "__main__":
    main()
