"""Making sure that nothing a run started is left.

Every program runs under a keeper, which ends all its descendants and only then frees its lock.
The run's mark in their environment finds them even if a keeper was itself killed.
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


def end(run: str, scratch: Path) -> bool:
    """Ask, then force. Returns whether nothing is left."""
    grace, limit = Deadline(GRACE_SECONDS), Deadline(GRACE_SECONDS + FORCE_SECONDS)
    # Look again each round: a process can fork between being found and being signalled.
    while (found := _marked(run)) or keepers_at_work(scratch):
        if limit.passed:
            return False
        for process in found:
            with suppress(psutil.Error):  # psutil never signals a pid that has been reused.
                if grace.passed:
                    process.kill()
                else:
                    process.terminate()
        time.sleep(0.01)
    return True


def kill_supervisor(run: str, pid: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if run in process.cmdline():
            process.kill()


def _marked(run: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(RUN_MARK) == run:
                found.append(process)
    return found
