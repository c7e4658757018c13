"""The end of a CI job's log, as plain text."""

import re
import time
from collections.abc import Iterable

MOST_BYTES = 256 * 1024
MOST_CHARACTERS = 64 * 1024
DOWNLOAD_SECONDS = 60

_COLOURS = r"\x1b\[[0-?]*[ -/]*[@-~]"
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z"


def end_of(download: Iterable[bytes]) -> str:
    """Empty if the log is so long that its end does not come in time."""
    deadline = time.monotonic() + DOWNLOAD_SECONDS
    end = b""
    for chunk in download:
        end = (end + chunk)[-MOST_BYTES:]
        if time.monotonic() > deadline:
            return ""
    return end.decode(errors="replace")


def of_actions(log: str) -> str:
    """What follows the last error is the runner's cleaning up, which may be long."""
    log = re.sub(rf"(?m)^\ufeff?{_TIME} ?", "", log)
    before, mark, after = log.rpartition("##[error]")
    if mark:
        log = before + mark + after.partition("\nPost job cleanup.")[0]
    return plain(log)


def of_gitlab(log: str) -> str:
    """A runner may begin each line with the time, a stream, and `+` if it continues the last."""
    log = re.sub(rf"\n{_TIME} [0-9a-f]{{2}}[OE]\+", "", log)
    log = re.sub(rf"(?m)^{_TIME} [0-9a-f]{{2}}[OE][ +]", "", log)
    log = re.sub(r"section_(start|end):\d+:[\w.-]+(\[[^\]\r\n]*\])?\r", "", log)
    return plain(log)


def plain(log: str) -> str:
    """A progress bar draws its line again and again. Only the last drawing is kept."""
    lines = re.sub(_COLOURS, "", log).split("\n")
    shown = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
    return "\n".join(shown).strip("\n")[-MOST_CHARACTERS:]
