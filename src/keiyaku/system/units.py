"""Durations and times, as users type and read them. Inside, both are seconds."""

import re
import time

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)"


def parse_duration(text: str) -> float:
    if text.strip() != "0" and not re.fullmatch(f"(?:{_PART})+", text.strip()):
        raise ValueError(f"{text!r} is not a duration such as 500ms, 30s, 10m or 2h")
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s"


def format_cost(usd: float | None, estimated: bool = False) -> str:
    """A tilde marks what was worked out from tokens. An unknown cost is empty."""
    if usd is None:
        return ""
    text = f"${usd:.2f}"
    if 0 < usd < 0.1:
        text = f"${usd:.4f}"
    if estimated:
        return f"~{text}"
    return text


def format_time(moment: float) -> str:
    """In UTC, to the millisecond: 2026-08-11T02:07:10.002Z."""
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))
    return f"{whole}.{int(moment % 1 * 1000):03}Z"


class Deadline:
    """The end of a wait. With no timeout it never comes."""

    def __init__(self, timeout: float | None) -> None:
        self._end = float("inf")
        if timeout is not None:
            self._end = time.monotonic() + timeout

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def left(self, at_most: float) -> float:
        return max(0.0, min(at_most, self._end - time.monotonic()))
