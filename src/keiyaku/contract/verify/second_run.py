"""The second run, which asks whether the target's expectations hold on the delivery's code."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify import additions
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.overlays import Overlay, TreePair
from keiyaku.contract.verify.run_cache import ON_THE_TARGET, CachedCheck
from keiyaku.errors import Refused
from keiyaku.evidence.tests import inline
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS
from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.moved_tests import without_moved_tests
from keiyaku.evidence.tests.regressions import (
    FAILS,
    NO_LONGER_RUNS,
    STILL_FAILS,
    UNNAMED,
    Lapse,
    lapses,
    unexplained_skips,
)
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.commits import Change
from keiyaku.system.patterns import lazy_pattern

NO_REPORT = RunnerReport()
_SECOND = "with the target's tests"
_CHECK_FAILS = "was changed, and with the target's version the check fails"
_NEVER_STARTS = (
    f"{_CHECK_FAILS} before its tests start, so nothing shows that it still expects the same"
)
# No coverage tool demands a figure without one of these words. Git can search for them.
_COVERAGE_FLOOR = r"fail.under|threshold|check-?coverage|test-coverage-|--100|.100.: *true"
_THRESHOLD = lazy_pattern(rf"(?i){_COVERAGE_FLOOR}|\.(coverage|nyc|c8)rc")


class SecondRun:
    def __init__(
        self,
        runs: CachedCheck,
        trees: TreePair,
        changed: Sequence[Change],
        allowed: PatternSet,
        older_baseline: CheckRun | None = None,
    ) -> None:
        """An `older_baseline` stands in for the target's own run."""
        self._older_baseline = older_baseline
        self.runs = runs
        self.allowed = allowed
        self._trees = trees
        self._changes = changed

    def start_early(self, *, may_wait: bool, with_baseline: bool) -> None:
        """Begin the runs that the diff calls for, while the delivery's own is under way."""
        trees = self._trees
        known = self._older_baseline or self.runs.recall(self.runs.targets_tree)
        if known:
            trees.judges.learn(known.report)
        overlay = trees.targets_tests(self.allowed)
        if with_baseline and not known and not overlay.stubs and trees.machinery.has_runner:
            self.runs.start(self.runs.targets_tree, ON_THE_TARGET, _started, lenient=True)
        if may_wait and self._only_adds(overlay):
            return
        has_inline_tests = any(path.endswith(".rs") for path in overlay.edits)
        is_plain = not trees.machinery.has_runner
        if overlay.edits and (is_plain or has_inline_tests or trees.judges.target_has_tests):
            self.runs.start(trees.merged.edited(overlay.edits), _SECOND, passes, lenient=True)

    def can_wait_for_a_stack(self, own: CheckRun) -> bool:
        """Whether all that would go back is new tests and their data, as in any stack."""
        trees = self._trees
        trees.judges.learn(own.report)
        overlay = trees.targets_tests(self.allowed)
        if not self._only_adds(overlay) or trees.judges_by_use(self.allowed):
            return False
        # A stack would have to be bisected for what the delivery's own run shows already.
        baseline = self.runs.recall(self.runs.targets_tree)
        if not baseline:
            return True
        if trees.changed_doctests({test.file for test in baseline.report.tests}):
            return False
        return not lapses(baseline.report, own.report, lambda _: False)

    def _only_adds(self, overlay: Overlay) -> bool:
        """A file counts by its name alone, since a stack does not know each member's Region."""
        if not overlay.edits or overlay.machinery or overlay.moved or overlay.stubs:
            return False
        trees = self._trees
        for change in self._changes:
            path = change.path
            if path not in overlay.edits or additions.is_new_data(change):
                continue
            if role(path) != "test" and not path.endswith(".rs"):
                return False
            expected = trees.target.read(path) or ""
            if role(path) != "test":
                expected = inline.only_rust_tests(expected)
            if not additions.keeps_every_line(expected, trees.merged.read(path) or ""):
                return False
        return True

    def lapses(self, own: CheckRun) -> tuple[list[Lapse], CheckRun]:
        """The expectations that do not hold, and the run that shows it. `own` has passed."""
        trees = self._trees
        trees.judges.learn(own.report)
        overlay = trees.targets_tests(self.allowed)
        baseline = None
        if own.report.runners or trees.machinery.has_runner:
            baseline = self._baseline(overlay, reports=bool(own.report.runners))
        # Only the target's run knows of a test that the delivery has removed.
        if baseline and trees.judges.learn(baseline.report):
            overlay = trees.targets_tests(self.allowed)
        second = self._with_targets_tests(own, overlay)
        if second.report.runners and not own.report.runners:
            baseline = self._baseline(overlay, reports=True)
        before = NO_REPORT
        if baseline:
            before = _after_moves(baseline.report, overlay.moved)

        found = self._compare(before, own, second, overlay)
        if not found and second.report.skipped and not (baseline and _started(baseline)):
            found = self._without_a_baseline(second, overlay)
        found += self._behind_scripts(before, second, overlay)
        found += self._lowered_thresholds(overlay)
        found += trees.changed_doctests({test.file for test in before.tests})
        found = [lapse for lapse in found if not self.allowed.covers(lapse.name)]
        # A reviewer may accept what is found so far, so the other files are tried in any case.
        more, third = self._with_judges_by_use(before, second, overlay)
        more = [lapse for lapse in more if not self.allowed.covers(lapse.name)]
        if found:
            return found + more, second
        return more, third

    def _run(
        self, tree: str, doing: str, reuse: Callable[[CheckRun], bool], reports: bool
    ) -> CheckRun:
        """Where the check `reports` its tests, a run that fails before them gets a second try."""
        run = self.runs.run(tree, doing, reuse, lenient=True)
        if reports and not _started(run) and run.exit_code is not None:
            return self.runs.run(tree, f"{doing}, once more", reuse, lenient=True)
        return run

    def _with_targets_tests(self, own: CheckRun, overlay: Overlay) -> CheckRun:
        """The second run. Where there is nothing to put back, the delivery's own run serves."""
        if not overlay.edits:
            return own
        has_inline_tests = any(path.endswith(".rs") for path in overlay.edits)
        if _is_reported(own) and not has_inline_tests and not self._trees.judges.target_has_tests:
            return own
        tree = self._trees.merged.edited(overlay.edits)
        reports = bool(own.report.runners and overlay.put_back)
        return self._run(tree, _SECOND, passes, reports)

    def _baseline(self, overlay: Overlay, *, reports: bool) -> CheckRun | None:
        """The target's own run. What landed last was checked on just this tree, so usually there
        is nothing to run."""
        tree = self.runs.targets_tree
        if overlay.stubs:
            tree = self._trees.target.edited(overlay.stubs)
        elif self._older_baseline:
            return self._older_baseline
        known = self.runs.recall(tree)
        if known and passes(known):
            return known
        reports = reports and self._target_may_have_tests
        # The delivery may be what mends the setup.
        for _ in range(2):
            try:
                return self._run(tree, ON_THE_TARGET, _started, reports)
            except Refused as refusal:
                if refusal.code != "setup-failed":
                    raise
        return None

    @property
    def _target_may_have_tests(self) -> bool:
        trees = self._trees
        if not trees.judges.ran:
            return True
        ran_an_old_file = any(file in trees.target.entries for file in trees.judges.ran)
        return ran_an_old_file or trees.judges.target_has_tests

    def _compare(
        self, before: RunnerReport, own: CheckRun, second: CheckRun, overlay: Overlay
    ) -> list[Lapse]:
        if _stopped_early(own, second) and overlay.put_back:
            return [Lapse(file, _NEVER_STARTS, file) for file in overlay.put_back]
        found = lapses(before, second.report, lambda file: self._is_excused(file, overlay))
        trees = self._trees
        found = without_moved_tests(
            found, before, second.report, trees.target.read, trees.merged.read
        )
        if found:
            return self._with_causes(found, overlay)
        if second.report.failed:
            return []
        return self._failing_step(own, second, overlay)

    def _with_causes(self, found: Sequence[Lapse], overlay: Overlay) -> list[Lapse]:
        """A test that the delivery left alone fails because of the other files that went back."""
        files = overlay.put_back or list(overlay.edits)
        files = [file for file in files if self._trees.role(file) != "test"] or files
        if not files:
            return list(found)
        named = []
        others = []
        for lapse in found:
            is_failure = lapse.how in (FAILS, STILL_FAILS)
            if lapse.file in overlay.edits or (lapse.file and not is_failure):
                named.append(lapse)
            else:
                named.append(replace(lapse, file=files[0]))
                others = files[1:]
        return named + [Lapse(file, "was changed too", file) for file in others]

    def _failing_step(self, own: CheckRun, second: CheckRun, overlay: Overlay) -> list[Lapse]:
        """No test failed in the second run. A linter, a threshold or a plain script still may."""
        files = list(overlay.edits)
        fails = second.exit_code != 0
        if _is_reported(own):
            files = overlay.machinery
            if second.exit_code is None and not files:
                return [Lapse(UNNAMED, "time out")]
            fails = second is not own and self._fails_with_targets_machinery(second, overlay)
        if not fails:
            return []
        blamed = [file for file in files if file in overlay.put_back] or files
        return [Lapse(file, _CHECK_FAILS, file) for file in blamed]

    def _fails_with_targets_machinery(self, second: CheckRun, overlay: Overlay) -> bool:
        """The second run leaves the new tests out, so it cannot be held to a coverage threshold.
        This run has the target's machinery and the delivery's tests, and can."""
        trees = self._trees
        files = overlay.machinery
        if not files:
            return False
        if second.exit_code == 0:
            texts = [trees.target.read(file) or "" for file in files]
            if not _THRESHOLD.search("\n".join([trees.script, *files, *texts])):
                return False
        tree = trees.merged.edited({file: overlay.edits[file] for file in files})
        run = self.runs.run(tree, "with the target's settings", passes)
        if second.exit_code == 0 and (run.report.failed or not _started(run)):
            return False  # The new tests need the new settings.
        return not passes(run)

    def _behind_scripts(
        self, before: RunnerReport, second: CheckRun, overlay: Overlay
    ) -> list[Lapse]:
        """A script such as `verify.py` may be the product, which the second run has then put back.

        This run has the target's tests and the delivery's scripts. Such a script may call for a new
        test that is left out here, so then only a test that is reported to fail counts.
        """
        trees = self._trees
        scripts = trees.guessed_scripts(overlay)
        tests = [file for file in overlay.put_back if trees.role(file) in ("test", "support")]
        if not scripts or not tests:
            return []
        edits = {file: entry for file, entry in overlay.edits.items() if file not in scripts}
        doing = "with the target's tests and the delivery's scripts"
        run = self.runs.run(trees.merged.edited(edits), doing, passes, lenient=True)
        if run.report.failed:
            known = {test.id for test in second.report.tests if test.outcome == "failed"}
            found = lapses(before, run.report, lambda file: self._is_excused(file, overlay))
            found = [lapse for lapse in found if lapse.name not in known]
            return [lapse for lapse in found if lapse.how != NO_LONGER_RUNS]
        if _is_reported(second) or None in edits.values() or not passes(second) or passes(run):
            return []
        return [Lapse(file, _CHECK_FAILS, file) for file in tests]

    def _without_a_baseline(self, second: CheckRun, overlay: Overlay) -> list[Lapse]:
        """Nothing tells which tests ran on the target, so none of its tests may be skipped."""
        found = []
        for lapse in unexplained_skips(second.report):
            is_new = lapse.file and lapse.file not in self._trees.target.entries
            if not is_new and not self._is_excused(lapse.file, overlay):
                found.append(lapse)
        return found

    def _lowered_thresholds(self, overlay: Overlay) -> list[Lapse]:
        trees = self._trees
        files = [file for file in overlay.machinery if file in overlay.put_back]
        if not files:
            return []
        from keiyaku.evidence.runners import thresholds  # This loads the parsers of settings.

        in_script = re.search(_COVERAGE_FLOOR, trees.script, re.IGNORECASE)
        demands_coverage = bool(in_script) or trees.target.mentions(_COVERAGE_FLOOR)
        found = []
        for file in files:
            before = trees.targets_settings(file)
            after = trees.merged.read(file) or ""
            for how in thresholds.lowered(file, before, after, demands_coverage):
                found.append(Lapse(file, f"lowers a threshold: {how}", file))
        return found

    def _with_judges_by_use(
        self, before: RunnerReport, second: CheckRun, overlay: Overlay
    ) -> tuple[list[Lapse], CheckRun]:
        """Helpers and data with ordinary names go back in a run of their own.

        One of them may be the product after all. In the second run, it would then hide the very
        code that is to be judged.
        """
        trees = self._trees
        edits = trees.judges_by_use(self.allowed)
        if not edits:
            return [], second
        tree = trees.merged.edited(overlay.edits | edits)
        doing = "with the target's helpers and data"
        third = self._run(tree, doing, passes, bool(second.report.runners))
        files = list(edits)
        if _stopped_early(second, third):
            return [Lapse(file, _NEVER_STARTS, file) for file in files], third
        # Where a test fails on the target, a change to its data may be the very job.
        known = {lapse.name for lapse in lapses(before, second.report, lambda _: False)}
        found = []
        for lapse in lapses(before, third.report, lambda file: self._is_excused(file, overlay)):
            if lapse.name not in known and (lapse.how != STILL_FAILS or _has_code(files)):
                how = f"{lapse.how} with the target's {files[0]}"
                found.append(Lapse(lapse.name, how, files[0]))
        if found:
            return found + [Lapse(file, "was changed too", file) for file in files[1:]], third
        if third.exit_code == 0 or second.exit_code != 0 or third.report.failed:
            return [], second
        if not _has_code(files) and not self._passes_on_the_target():
            return [], second
        return [Lapse(file, _CHECK_FAILS, file) for file in files], third

    def _passes_on_the_target(self) -> bool:
        tree = self.runs.targets_tree
        run = self.runs.recall(tree)
        if not (run and passes(run)):
            run = self._run(tree, ON_THE_TARGET, _started, reports=True)
        return passes(run)

    def _is_excused(self, file: str, overlay: Overlay) -> bool:
        if file:
            return file in overlay.stubs or self.allowed.covers(file)
        # Where the runner names no file, one that the terms allow to change may be the cause.
        return not overlay.put_back and self._changes_an_allowed_file

    @cached_property
    def _changes_an_allowed_file(self) -> bool:
        return any(self.allowed.covers(change.path) for change in self._changes)


def _is_reported(run: CheckRun) -> bool:
    """Whether a runner's report stands for the check's tests.

    TAP and CTest do not. Any script can be such a test, and often others run beside them.
    """
    return bool(set(run.report.runners) - {"TAP", "ctest"})


def _after_moves(report: RunnerReport, moved: Mapping[str, str]) -> RunnerReport:
    """The names of moved tests change, so they are compared by how many each file has."""
    tests = [replace(test, file=moved.get(test.file, test.file)) for test in report.tests]
    return replace(report, tests=tuple(tests))


def _started(run: CheckRun) -> bool:
    """Whether a run came as far as its tests. One that did not tells nothing about them."""
    report = run.report
    return run.exit_code == 0 or bool(report.passed or report.failed or report.skipped)


def _stopped_early(full: CheckRun, run: CheckRun) -> bool:
    """Whether `run` failed before it reached a runner that `full` reached."""
    if not full.report.runners or run.exit_code in (0, None) or run.report.failed:
        return False
    return not set(full.report.runners) <= set(run.report.runners)


def _has_code(files: Sequence[str]) -> bool:
    return any(file.endswith(CODE_ENDINGS) for file in files)
