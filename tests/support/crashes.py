from pathlib import Path

from support.project import wait_until


class Crash:
    """The environment for a command whose work is killed at durable step number `at`."""

    def __init__(self, log, at):
        self.log, self.at = log, at
        self.log.write_text("")
        hook = str(Path(__file__).with_name("crashing"))
        self.env = {"PYTHONPATH": hook, "CRASH_LOG": str(log), "CRASH_AT": str(at)}

    @property
    def happened(self):
        return len(self.log.read_text().splitlines()) >= self.at


def settle(project):
    """Every contract, once the queue has nothing left to do."""

    def quiet():
        rows = project.json("ls", "kei/", "--limit", "1000")["rows"]
        return not any(row["queued"] for row in rows) and [rows]

    return {row["id"]: row for row in wait_until(quiet)[0]}
