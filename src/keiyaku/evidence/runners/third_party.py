"""The runners that other packages offer, under the entry point group `keiyaku.runners`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from keiyaku.evidence.runners.protocol import CheckFiles, CheckStart, Runner
from keiyaku.evidence.tests.reports import RunnerRun
from keiyaku.system.entry_points import is_offered

ENTRY_POINTS = "keiyaku.runners"


def offered_classes() -> dict[str, Callable[[], type[Runner]]]:
    """For each entry point's name, the function that loads its class."""
    if not is_offered(ENTRY_POINTS):
        return {}
    from importlib.metadata import entry_points  # This is slow to import, and seldom needed.

    return {entry.name: entry.load for entry in entry_points(group=ENTRY_POINTS)}


def third_party_runners() -> list[Runner]:
    return [_guarded(name, load) for name, load in sorted(offered_classes().items())]


def _guarded(name: str, load: Callable[[], type[Runner]]) -> Runner:
    class Guarded(_GuardedRunner):
        runner = name

    guarded = Guarded()
    with guarded.noting_errors():
        offered = load()
        starts = tuple(offered.line_starts)
        # The patterns of all runners become one, which a group or a flag in any would change.
        if re.compile(rb"\n(?:%s)" % b"|".join(starts)).groups:
            raise ValueError("line_starts must have no capturing group")
        Guarded.line_starts = starts
        Guarded.configuration = msgspec.convert(offered.configuration, list[str])
        Guarded.runner = msgspec.convert(getattr(offered, "runner", name), str)
        guarded.inner = offered()
    return guarded


class _GuardedRunner(Runner):
    """Stands for another package's runner. If that breaks, the check's report is unfinished.

    Leaving it out instead would let a delivery drop that runner's tests unseen.
    """

    def __init__(self) -> None:
        self.inner = Runner()
        self._error = ""

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._error = f"{type(error).__name__}: {error}"
            self.inner = Runner()

    def prepare(self, start: CheckStart) -> None:
        with self.noting_errors():
            variables = dict(start.variables)
            self.inner.prepare(msgspec.structs.replace(start, variables=variables))
            start.variables.update(msgspec.convert(variables, dict[str, str]))

    def read_line(self, line: str) -> None:
        with self.noting_errors():
            self.inner.read_line(line)

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        runs = list(earlier)  # It may add runs, but it cannot take another runner's away.
        with self.noting_errors():
            for run in self.inner.add_runs(list(earlier), files):
                if not any(run is known for known in earlier):
                    runs.append(msgspec.convert(msgspec.to_builtins(run), RunnerRun))
        if self._error:
            name = f"the {ENTRY_POINTS} plugin {self.runner} ({self._error})"
            runs.append(RunnerRun(name, finished=False))
        return runs
