"""Passing a check's output and files to every reader, and making one report of their runs."""

import re
from collections.abc import Sequence

from keiyaku.evidence.runners.all_readers import READERS
from keiyaku.evidence.runners.protocol import UNKNOWN_RUNNER, CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.third_party import third_party_runners
from keiyaku.evidence.tests.reports import RunnerReport, RunnerRun, combine
from keiyaku.system.patterns import lazy_pattern

LINE_BYTES = 4096
MOST_LINES = 2_000_000  # Of those that may be a runner's. Past it, the report is unfinished.

_COLOUR = lazy_pattern(rb"\x1b\[[0-9;]*[A-Za-z]")


def _wanted_lines(readers: Sequence[Runner]) -> re.Pattern[bytes]:
    """One pass of this pattern over a chunk drops nearly all other lines, faster than Python."""
    starts: list[bytes] = []
    for reader in readers:
        starts += reader.line_starts
    return re.compile(rb"\n(?:%s)[^\n]*" % b"|".join(starts))


class ReportCollector:
    """Reads a check's output as it comes, and keeps only what runners say of their tests."""

    def __init__(self) -> None:
        self._readers = [reader() for reader in READERS]
        # The last reader, of JUnit XML, must see all other runs to count none of them twice.
        self._readers[-1:-1] = third_party_runners()
        self._wanted_lines = _wanted_lines(self._readers)
        self._partial_line = b""
        self._lines_read = 0

    def prepare(self, start: CheckStart) -> None:
        for reader in self._readers:
            reader.prepare(start)

    def configuration_of(self, runners: Sequence[str]) -> list[str]:
        """Globs for the names of these runners' configuration files."""
        globs: list[str] = []
        for reader in self._readers:
            if reader.runner in runners:
                globs += reader.configuration
        return globs

    def read_output(self, chunk: bytes) -> None:
        whole_lines, _, rest = (self._partial_line + chunk).rpartition(b"\n")
        self._partial_line = rest[:LINE_BYTES]
        if self._lines_read > MOST_LINES:
            return
        for found in self._wanted_lines.findall(b"\n" + _COLOUR.sub(b"", whole_lines)):
            line = found[1:LINE_BYTES].decode(errors="replace").rstrip()
            self._lines_read += 1
            for reader in self._readers:
                reader.read_line(line)

    def report(self, files: CheckFiles) -> RunnerReport:
        self.read_output(b"\n")  # The output may have ended in the middle of a line.
        runs: list[RunnerRun] = []
        for reader in self._readers:
            runs = reader.add_runs(runs, files)
        if self._lines_read > MOST_LINES:
            runs.append(RunnerRun(UNKNOWN_RUNNER, finished=False))
        return combine(runs)
