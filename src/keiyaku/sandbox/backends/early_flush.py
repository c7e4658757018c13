"""Flushing a disk while a sandbox runs, so that its end need not wait for that.

As Linux unmounts an overlay, it writes out all that is pending on the file system that holds the
overlay's changes, whoever wrote it. After a large checkout that takes longer than all of our work.
"""

import os
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

AFTER_SECONDS = 0.5  # A command that is quicker than this would gain nothing.


def schedule(directories: Collection[Path]) -> threading.Timer:
    """Flush the file systems that hold these, unless the timer is cancelled first."""
    timer = threading.Timer(AFTER_SECONDS, _flush, [directories])
    timer.daemon = True
    timer.start()
    return timer


def _flush(directories: Collection[Path]) -> None:
    with suppress(OSError):  # It only saves time.
        subprocess.run(
            ["sync", "-f", *directories],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            env={"PATH": os.defpath},
        )
