"""Killing a command at a chosen step, and waiting for the queue afterwards."""

from pathlib import Path

from support.project import wait_until


class Crash:
    """The environment for a command whose work is killed at durable step number `at`."""

    def __init__(self, log, at):
        self.log = log
        self.at = at
        self.log.write_text("")
        hook = str(Path(__file__).with_name("crashing"))
        self.env = {"PYTHONPATH": hook, "CRASH_LOG": str(log), "CRASH_AT": str(at)}

    @property
    def happened(self):
        return len(self.log.read_text().splitlines()) >= self.at


def crashing_before(log, pattern):
    """The environment in which each statement or request that matches is killed at its first try."""
    hook = str(Path(__file__).with_name("crashing"))
    return {"PYTHONPATH": hook, "CRASH_LOG": str(log), "CRASH_BEFORE": pattern}


def settle(project):
    """Every contract, once the queue has nothing left to do."""

    def quiet():
        rows = project.json("ls", "kei/", "--limit", "1000")["rows"]
        if any(row["queued"] for row in rows):
            return None
        return [rows]  # Wrapped, so that an empty listing also ends the wait.

    return {row["id"]: row for row in wait_until(quiet)[0]}
