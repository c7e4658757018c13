"""The shared part of the readers for runners that print counts, and not their tests' names."""

import re
from collections import Counter

from keiyaku.evidence.runners.protocol import CheckFiles, Runner
from keiyaku.evidence.tests.reports import Outcome, RunnerRun

# The words that summaries put beside their counts.
_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("passed", "passing", "pass", "PASS", "ok"), "passed"),
    **dict.fromkeys(("failed", "failing", "fail", "FAIL", "FAILED", "cancelled"), "failed"),
    **dict.fromkeys(("error", "errors", "failures", "unexpected successes"), "failed"),
    **dict.fromkeys(("skipped", "pending", "todo", "SKIP", "ignored"), "skipped"),
    **dict.fromkeys(("xfailed", "xpassed", "expected failures"), "skipped"),
}


class SummaryReader(Runner):
    """Adds up a runner's summaries. A subclass finds them, in its `read_line`."""

    def __init__(self) -> None:
        self.has_run = False
        self._counts: Counter[Outcome] = Counter()

    def count(self, number: int, word: str) -> None:
        self.has_run = True
        if word in _OUTCOMES:
            self._counts[_OUTCOMES[word]] += number

    def count_all(self, summary: str) -> None:
        """Count each part of a summary such as `2 passed, 1 failed`."""
        self.has_run = True
        for number, word in re.findall(r"\b(\d{1,9}) (\w+)", summary):
            self.count(int(number), word)

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        # A probe's record is trusted over what the same runner printed.
        recorded = any(run.runner == self.runner for run in earlier)
        # What a runner printed when a test started it is no report of the check's.
        started_by_a_test = f"nested-{self.runner}" in files.marks
        if not self.has_run or recorded or started_by_a_test:
            return earlier
        return [*earlier, RunnerRun(self.runner, unnamed=self._counts)]
