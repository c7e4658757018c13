"""Making sure that no process that a supervisor started is left.

Every program runs under a keeper, which ends all its descendants and only then frees its lock.
The supervisor's id in their environment finds them even if a keeper was itself killed.
"""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from keiyaku.akuma.supervisor.environment import RUN_MARK
from keiyaku.akuma.supervisor.launch import keepers_at_work
from keiyaku.system.units import Deadline

GRACE_SECONDS = 1
FORCE_SECONDS = 4


def end(supervisor_id: str, scratch: Path) -> bool:
    """Send SIGTERM, and later SIGKILL. Returns whether nothing is left."""
    grace = Deadline(GRACE_SECONDS)
    limit = Deadline(GRACE_SECONDS + FORCE_SECONDS)
    while True:
        # Look again each round: a process can fork between being found and being signalled.
        found = _marked(supervisor_id)
        if not found and not keepers_at_work(scratch):
            return True
        if limit.passed:
            return False
        for process in found:
            with suppress(psutil.Error):  # psutil never signals a pid that has been reused.
                if grace.passed:
                    process.kill()
                else:
                    process.terminate()
        time.sleep(0.01)


def kill_supervisor(supervisor_id: str, pid: int) -> None:
    """Kill the process, unless its pid has since been given to another."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if supervisor_id in process.cmdline():
            process.kill()


def _marked(supervisor_id: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(RUN_MARK) == supervisor_id:
                found.append(process)
    return found
