"""Stopping a turn that takes too long, has fallen silent, or is no longer wanted."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from msgspec import Struct

from keiyaku.api.akuma_handles import Akumas
from keiyaku.errors import KeiyakuError
from keiyaku.system.threads import in_background
from keiyaku.system.units import format_duration

LOOK_SECONDS = 2.0
OVERTIME = "overtime"  # The `failure` of a turn that ran into either limit.


class Limits(Struct, frozen=True):
    turn_seconds: float
    silence_seconds: float
    is_unwanted: Callable[[], bool]


class Clock:
    """Counts only the time in which a worker runs, and not that in which it is paused."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._worked = 0.0
        self._silent = 0.0
        self._active_at: float | None = None

    def tick(self, seconds: float, life: str, active_at: float) -> str:
        """Returns which limit has been passed, if any."""
        if life != "running":
            self._silent = 0
            return ""
        self._worked += seconds
        self._silent += seconds
        if active_at != self._active_at:
            self._silent = 0
            self._active_at = active_at
        if self._worked >= self._limits.turn_seconds:
            return (
                f"it was stopped at its time limit of {format_duration(self._limits.turn_seconds)}"
            )
        if self._silent >= self._limits.silence_seconds:
            return (
                f"it was stopped after {format_duration(self._limits.silence_seconds)} of silence"
            )
        return ""


class Watchdog:
    """Watches one worker from another thread, for as long as it is entered."""

    def __init__(self, akumas: Akumas, worker: str, limits: Limits | None) -> None:
        self._akumas = akumas
        self._worker = worker
        self._limits = limits
        self._ended = threading.Event()
        self.overtime = ""  # Why it stopped the turn, if a limit was the cause.
        self.was_unwanted = False

    def __enter__(self) -> Self:
        self._watching = in_background(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watching.result()  # A stop that is under way must not hit the next turn.

    def _watch(self) -> None:
        limits = self._limits
        if limits is None:
            return
        clock = Clock(limits)
        interval = min(LOOK_SECONDS, limits.turn_seconds / 4, limits.silence_seconds / 4)
        last_look = time.monotonic()
        while not self._ended.wait(interval):
            with suppress(KeiyakuError, OSError):  # The next look tries again.
                status = self._akumas.status(self._worker)
                now = time.monotonic()
                passed = clock.tick(now - last_look, status.life, status.active_at)
                last_look = now
                self.overtime = self.overtime or passed
                self.was_unwanted = self.was_unwanted or limits.is_unwanted()
                if self.overtime or self.was_unwanted:
                    self._akumas.stop_turn(self._worker)
