"""The summary of Node's own runner, for a run that loaded no probe.

It prints one figure to a line, such as `# pass 2`. The counts come between `suites` and
`duration_ms`. The TAP reporter starts each line with `#`, and the spec reporter with U+2139.
"""

from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.summary import SummaryReader
from keiyaku.system.patterns import lazy_pattern

_FIGURE = lazy_pattern(r"(?:#|\u2139) (?P<word>\w+) (?P<number>\d{1,9})(\.\d+)?")


class NodeReader(SummaryReader):
    runner = "node"
    configuration = ("node.config.json",)
    line_starts: ClassVar[Sequence[bytes]] = (rb"# ", "\u2139 ".encode())

    def __init__(self) -> None:
        super().__init__()
        self._in_summary = False

    def read_line(self, line: str) -> None:
        figure = _FIGURE.fullmatch(line)
        if not figure:
            return
        if self._in_summary:
            self.count(int(figure["number"]), figure["word"])
        if figure["word"] == "suites":
            self._in_summary = True
        elif figure["word"] == "duration_ms":
            self._in_summary = False
