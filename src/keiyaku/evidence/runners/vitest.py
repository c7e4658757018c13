"""The summary of Vitest, for a run that loaded no probe: `Tests  1 failed | 2 passed (3)`."""

from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.protocol import INDENT
from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_SUMMARY = lazy_pattern(r" +Tests  (.*) \(\d+\)")


class VitestReader(SummaryReader):
    runner = "vitest"
    configuration = ("vitest.config.*", "vitest.workspace.*", "vite.config.*")
    line_starts: ClassVar[Sequence[bytes]] = (INDENT + rb"Tests",)

    def read_line(self, line: str) -> None:
        summary = _SUMMARY.fullmatch(line)
        if summary:
            self.count_all(summary[1])
