"""The second run, which asks whether the target's expectations hold on the delivery's code."""

from collections.abc import Sequence
from functools import cached_property

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify.overlays import Overlay, TreePair
from keiyaku.contract.verify.run_cache import CachedCheck, passes
from keiyaku.errors import Refused
from keiyaku.evidence.tests.regressions import UNNAMED, Lapse, lapses
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.commits import Change

NO_REPORT = RunnerReport((), (), 0, 0, 0, ())


class SecondRun:
    def __init__(
        self, runs: CachedCheck, trees: TreePair, changed: Sequence[Change], allowed: PatternSet
    ) -> None:
        self.runs = runs
        self.allowed = allowed
        self._trees = trees
        self._changes = changed

    def lapses(self, own: CheckRun) -> tuple[list[Lapse], CheckRun]:
        """The expectations that do not hold, and the run that shows it. `own` has passed."""
        trees = self._trees
        overlay = trees.targets_tests(self.allowed)
        second = self._with_targets_tests(own, trees, overlay)
        before = self._targets_own_run(trees, overlay, own, second)
        found = lapses(before, second.report, lambda file: self._is_excused(file, overlay))
        if not found and not second.report.failed and second.exit_code != 0:
            found = _unexplained(own, second, overlay)
        found += trees.changed_doctests({test.file for test in before.tests})
        found = [lapse for lapse in found if not self.allowed.covers(lapse.name)]

        return found, second

    def _with_targets_tests(self, own: CheckRun, trees: TreePair, overlay: Overlay) -> CheckRun:
        """The second run. Where there is nothing to put back, the delivery's own run serves."""
        if not overlay.edits:
            return own
        has_inline_tests = any(path.endswith(".rs") for path in overlay.edits)
        if own.report.runners and not has_inline_tests and not trees.target_has_tests:
            return own
        tree = trees.merged.edited(overlay.edits)
        return self.runs.run(tree, "with the target's tests", passes, lenient=True)

    def _targets_own_run(
        self, trees: TreePair, overlay: Overlay, own: CheckRun, second: CheckRun
    ) -> RunnerReport:
        """What landed last was checked on just this tree, so usually there is nothing to run."""
        tree = self.runs.targets_tree
        if overlay.stubs:
            tree = trees.target.edited(overlay.stubs)
        known = self.runs.recall(tree)
        if known and passes(known):
            return known.report
        if not (own.report.runners or second.report.runners or trees.machinery.has_runner):
            return NO_REPORT
        try:
            run = self.runs.run(tree, "on the target, to compare", lambda _: True, lenient=True)
        except Refused as refusal:  # The delivery may be what mends the setup.
            if refusal.code != "setup-failed":
                raise
            return NO_REPORT
        return run.report

    def _is_excused(self, file: str, overlay: Overlay) -> bool:
        if file:
            return file in overlay.stubs or self.allowed.covers(file)
        # Where the runner names no file, one that the terms allow to change may be the cause.
        return not overlay.put_back and self._changes_an_allowed_file

    @cached_property
    def _changes_an_allowed_file(self) -> bool:
        return any(self.allowed.covers(change.path) for change in self._changes)


def _unexplained(own: CheckRun, second: CheckRun, overlay: Overlay) -> list[Lapse]:
    """The second run failed, though no test did: a step such as a linter, or a plain script.

    Beside a test report, only the machinery can be to blame. Leaving the new tests out may well
    fail a coverage threshold.
    """
    files = list(overlay.edits)
    if own.report.runners:
        files = overlay.machinery
    how = "was changed, and with the target's version the check fails"
    if second.exit_code is None and not files:
        return [Lapse(UNNAMED, "time out")]
    put_back = set(overlay.put_back)
    blamed = [file for file in files if file in put_back] or files
    return [Lapse(file, how, file) for file in blamed]
