"""Remembering for a while that a trial of a back end has passed, since one costs a whole start.

Only a pass is remembered. If it has stopped being true, the next sandbox fails to start, and
nothing runs unconfined.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from keiyaku.system.digests import digest
from keiyaku.system.files import keiyaku_home

VALID_SECONDS = 600
# A container, or an agent's own sandbox, may share the user's home and allow much less.
_NAMESPACES = ("/proc/self/ns/user", "/proc/self/ns/mnt")
_RESTRICTIONS = (b"NoNewPrivs:", b"Seccomp", b"CapBnd:")


def failure_of(trial: Callable[[], str | None], *subject: object) -> str | None:
    """Why the trial fails, or None. `subject` is all that it depends on, apart from our process."""
    mark = keiyaku_home() / "trials" / digest(repr((subject, _surroundings())))[:32]
    if _is_recent(mark):
        return None
    failure = trial()
    if failure is None:
        with suppress(OSError):  # Then it is tried again next time.
            mark.parent.mkdir(exist_ok=True)
            for other in mark.parent.iterdir():
                if not _is_recent(other):
                    other.unlink(missing_ok=True)
            mark.touch()
    return failure


def _is_recent(mark: Path) -> bool:
    try:
        return 0 <= time.time() - mark.stat().st_mtime < VALID_SECONDS
    except OSError:
        return False


def _surroundings() -> list[object]:
    found: list[object] = [os.uname(), os.getuid(), __file__]
    with suppress(OSError):  # Only Linux has these.
        found += map(os.readlink, _NAMESPACES)
        status = Path("/proc/self/status").read_bytes().splitlines()
        found += [line for line in status if line.startswith(_RESTRICTIONS)]
    return found
