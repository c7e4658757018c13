"""Waiting out a slip in the settings, which a person may edit while a watch goes on."""

import time
from collections.abc import Callable

from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.system.progress import Progress

LOOK_SECONDS = 0.5


def wait_out(repo: Repository, progress: Progress, halt_reason: Callable[[], str | None]) -> bool:
    """Returns whether the settings could not be read, and now can."""
    fault = _fault(repo)
    if not fault:
        return False
    progress(f"waiting for the settings to be mended: {fault}")
    while _fault(repo):
        if halt_reason():
            return False
        time.sleep(LOOK_SECONDS)
    return True


def _fault(repo: Repository) -> str:
    try:
        repo.settings()
    except KeiyakuError as error:
        return error.message
    return ""
