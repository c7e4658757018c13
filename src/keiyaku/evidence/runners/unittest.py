"""The summary of unittest, for a run that loaded no probe.

It takes two lines: `Ran 3 tests in 0.1s`, and then `OK` or `FAILED (failures=1, skipped=1)`.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_TOTAL = lazy_pattern(r"Ran (\d{1,9}) tests? in [\d.]+s")
_VERDICT = lazy_pattern(r"(OK|FAILED)( \(.*\))?")


class UnittestReader(SummaryReader):
    runner = "unittest"
    line_starts: ClassVar[Sequence[bytes]] = (rb"Ran ", rb"OK", rb"FAILED")

    def __init__(self) -> None:
        super().__init__()
        self._total: int | None = None  # Kept until the verdict comes.

    def read_line(self, line: str) -> None:
        total = _TOTAL.fullmatch(line)
        if total:
            self._total = int(total[1])
            self.has_run = True
        elif self._total is not None and _VERDICT.fullmatch(line):
            passed = self._total
            for word, number in re.findall(r"(\w[a-z ]*)=(\d{1,9})", line):
                self.count(int(number), word)
                passed -= int(number)
            self.count(max(0, passed), "passed")
            self._total = None
