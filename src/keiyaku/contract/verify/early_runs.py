"""Runs that start in the background, before it is certain that they are needed."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from keiyaku.contract.record.entries import CheckRun
from keiyaku.errors import KeiyakuError
from keiyaku.system.bounded import Cancelled

IsCancelled = Callable[[], bool]
Work = Callable[[IsCancelled], CheckRun | None]


class _EarlyRun(threading.Thread):
    def __init__(self, work: Work, cancelled: IsCancelled) -> None:
        super().__init__(daemon=True)
        self.made: CheckRun | None = None
        self.is_unwanted = False
        self._work = work
        self._cancelled = cancelled

    def run(self) -> None:
        # Whoever needs the run makes it again, and meets the error there.
        with suppress(Cancelled, KeiyakuError, OSError):
            self.made = self._work(lambda: self.is_unwanted or self._cancelled())


class EarlyRuns:
    """No verdict rests on a guess: a run is taken only by its key, which names what it ran on.

    Each has a thread of its own, so no thread holds the locks of two runs.
    """

    def __init__(self, cancelled: IsCancelled) -> None:
        self._cancelled = cancelled
        self._runs: dict[str, _EarlyRun] = {}

    def start(self, key: str, work: Work) -> None:
        if key not in self._runs:
            self._runs[key] = _EarlyRun(work, self._cancelled)
            self._runs[key].start()

    def take(self, key: str) -> CheckRun | None:
        """Wait for a run, and hand it over once. None if no new run was made under this key."""
        run = self._runs.get(key)
        if not run:
            return None
        run.join()
        del self._runs[key]
        return run.made

    def cancel(self, sparing: Collection[str] = ()) -> None:
        """Stop those that nobody has taken, and wait until their processes are gone."""
        keys = self._runs.keys() - set(sparing)
        for key in keys:
            self._runs[key].is_unwanted = True
        for key in keys:
            self.take(key)
