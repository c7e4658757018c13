"""The summary of Jest, for a run that loaded no probe: `Tests: 1 failed, 2 passed, 3 total`."""

from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_SUMMARY = lazy_pattern(r"Tests: +(.*\d+ total)")


class JestReader(SummaryReader):
    runner = "jest"
    configuration = ("jest.config.*", "babel.config.*", ".babelrc*")
    line_starts: ClassVar[Sequence[bytes]] = (rb"Tests:",)

    def read_line(self, line: str) -> None:
        summary = _SUMMARY.fullmatch(line)
        if summary:
            self.count_all(summary[1])
