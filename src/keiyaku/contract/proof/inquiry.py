"""One check that a delivery has passed, and what is known of it as proof is sought."""

from functools import cached_property

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import failing, passes
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.verdict import CheckJudge


class Inquiry:
    def __init__(self, judge: CheckJudge, own: CheckRun, *, is_contracts: bool) -> None:
        self.check = judge.check
        self.runs = judge.runs
        self.merged = judge.merged
        self.own = own  # The run that passed on the delivery.
        self.is_contracts = is_contracts  # Otherwise it is one of the project's.
        self.remarks: list[str] = []  # Why something that looked like proof is none.
        self._judge = judge

    @cached_property
    def trees(self) -> TreePair:
        trees = self._judge.trees_with_earlier_fences()
        trees.judges.learn(self.own.report)
        return trees

    @cached_property
    def earlier_failures(self) -> list[CheckRun]:
        """The runs in which this very tree failed the check."""
        return [run for run in self.runs.history(self.merged.tree) if not passes(run)]

    def why_unsound(self, test: str) -> str:
        """Empty unless the test may fail with or without the delivery."""
        if test in self._judge.context.settings.known_failures:
            return f"{test} is in knownFailures"
        if test in self._failed_here:
            return f"{test} has also failed on this very change"
        if test in self._flaky:
            return f"{test} is flaky"
        return ""

    @cached_property
    def _failed_here(self) -> set[str]:
        failed: set[str] = set()
        for run in self.earlier_failures:
            failed.update(test.id for test in failing(run))
        return failed

    @cached_property
    def _flaky(self) -> set[str]:
        recorded = self._judge.repo.journal.flaky_tests.since(0)
        return {*self.own.flaky, *(each.test for each in recorded)}
