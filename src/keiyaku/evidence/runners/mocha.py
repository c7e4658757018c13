"""The summary of Mocha, for a run that loaded no probe.

It is `2 passing (5ms)`, and then perhaps `1 pending` and `1 failing`.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.protocol import INDENT
from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_SUMMARY = lazy_pattern(r"  (\d+ passing) \(\d+\w+\)")


class MochaReader(SummaryReader):
    runner = "mocha"
    configuration = (".mocharc.*",)
    line_starts: ClassVar[Sequence[bytes]] = (INDENT + rb"\d+ (?:pass|fail|pend)",)

    def read_line(self, line: str) -> None:
        summary = _SUMMARY.fullmatch(line)
        if summary:
            self.count_all(summary[1])
        elif self.has_run and re.fullmatch(r"  \d{1,9} (failing|pending)", line):
            self.count_all(line)
