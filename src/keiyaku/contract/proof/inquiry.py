"""One check that a delivery has passed, and what is known of it as proof is sought."""

from functools import cached_property
from typing import TYPE_CHECKING

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import failing, passes, passing_ids
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.verdict import NOT_RUNNABLE, CheckJudge
from keiyaku.evidence.proof import outputs
from keiyaku.evidence.tests.reports import Test

if TYPE_CHECKING:
    from keiyaku.contract.proof.sources import Sources

LEAST_PATIENCE_SECONDS = 60.0


class Inquiry:
    def __init__(self, judge: CheckJudge, own: CheckRun, *, is_contracts: bool) -> None:
        self.check = judge.check
        self.runs = judge.runs
        # A test of a mended hang does hang on the target, and a timeout proves nothing anyway.
        self.runs.trial_seconds = max(LEAST_PATIENCE_SECONDS, 10 * own.seconds)
        self.merged = judge.merged
        self.own = own  # The run that passed on the delivery.
        self.is_contracts = is_contracts  # Otherwise it is one of the project's.
        self.remarks: list[str] = []  # Why something that looked like proof is none.
        self.has_refused_a_test = False  # For failing on the target only because a name is new.
        self.git = judge.repo.git
        self._judge = judge

    @cached_property
    def trees(self) -> TreePair:
        trees = self._judge.trees_with_earlier_fences()
        trees.judges.learn(self.own.report)
        return trees

    @cached_property
    def sources(self) -> "Sources":
        # A delivery that changes no test on a green target should not wait for this to load.
        from keiyaku.contract.proof.sources import Sources

        return Sources(self.trees)

    @cached_property
    def mirror(self) -> str:
        """The target's code with the delivery's tests. With no such tests, it is the target."""
        if not self.trees.delivered_for_tests:
            return self.runs.targets_tree
        return self.trees.deliverys_tests(empty_programs=True)

    @cached_property
    def passing_on_target(self) -> set[str]:
        target = self.runs.on_target()
        if not target:
            return set()
        return passing_ids(target)

    @cached_property
    def compares_with_base(self) -> bool:
        """Such a check finds no change on the target, and may well fail there for that."""
        if self.runs.compares_with_base:
            return True
        machinery = self.trees.machinery
        paths = set(machinery.scripts)
        if machinery.tasks:
            paths.add("package.json")
        return any(map(self._file_compares_with_base, paths))

    def _file_compares_with_base(self, path: str) -> bool:
        return self.runs.base.is_used_in_file(self.trees.merged.read(path) or "")

    def output(self, run: CheckRun) -> str:
        return self._judge.repo.journal.check_runs.output(run.number)

    def lacks_a_program(self, run: CheckRun) -> bool:
        return run.exit_code in NOT_RUNNABLE or outputs.lacks_a_program("\n".join(run.tail))

    def remark(self, doubt: str) -> None:
        self.remarks.append(f"{self.check.name} {doubt}")

    def refuse(self, test: str) -> None:
        self.has_refused_a_test = True
        self.remarks.append(
            f"{test} fails on {self.merged.target_name} only because a name is new; "
            "to be proof, a test must call the new code and assert on the outcome"
        )

    def is_sound(self, test: Test) -> bool:
        """If it is not, a remark says why."""
        why = self.why_unsound(test.id)
        if not why and test.file and "KEIYAKU_BASE" in (self.trees.merged.read(test.file) or ""):
            why = f"{test.id} compares with the base"
        if why:
            self.remarks.append(why)
        return not why

    @property
    def has_failed_without_a_test(self) -> bool:
        """Whether this very tree has failed the check, with no test to lay that on."""
        return any(not failing(earlier) for earlier in self.earlier_failures)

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
