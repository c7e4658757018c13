"""The summary of pytest, for a run that loaded no probe: `2 passed, 1 failed in 0.1s`."""

from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.protocol import INDENT
from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_SUMMARY = lazy_pattern(
    r"(?:=+ )?(\d+ (?:passed|failed|skipped|deselected|x|error)[a-z\d, ]*|no tests ran)"
    r" in [\d.]+s(?: \(.*\))?(?: =+)?"
)


class PytestReader(SummaryReader):
    runner = "pytest"
    configuration = (
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        ".coveragerc",
    )
    line_starts: ClassVar[Sequence[bytes]] = (
        INDENT + rb"(?:=|\d+ (?:pass|fail|skip|err|x|des))",
        rb"no tests",
    )

    def read_line(self, line: str) -> None:
        summary = _SUMMARY.fullmatch(line)
        if summary:
            self.count_all(summary[1])
