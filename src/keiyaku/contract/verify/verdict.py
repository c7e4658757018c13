"""The verdict of a check: on the delivery as it is, and by the standards that the target set."""

import threading
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.record.entries import ANY_CHANGE, CheckResult, CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify.overlays import Overlay, TreePair
from keiyaku.contract.verify.run_cache import CachedCheck, fault_of
from keiyaku.errors import Refused
from keiyaku.evidence.tests.regressions import UNNAMED, Lapse, lapses
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.commits import Change, changes, tree_of
from keiyaku.system.text import counted, first_few, one_line

NOT_RUNNABLE = (126, 127)
MOST_NAMES = 200
NO_REPORT = RunnerReport((), (), 0, 0, 0, ())


class MergedTree(Struct, frozen=True):
    """A merged tree, the target's commit beneath it, and what the terms allow it."""

    target: str
    tree: str
    region: tuple[str, ...] = ()
    test_changes: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()


def run_all(
    repo: Repository, context: CheckContext, checks: Sequence[Check], merged: MergedTree
) -> list[CheckResult]:
    """Run the checks side by side, as far as the shared limit on checks lets them."""
    if len(checks) < 2:
        return [CheckJudge(repo, context, check, merged).result() for check in checks]
    # This loads `logging`, which a delivery with one check should not wait for.
    from concurrent.futures import ThreadPoolExecutor

    # If one check raises an error, the others are told to stop.
    stopped = threading.Event()
    joint = replace(context, cancelled=lambda: stopped.is_set() or context.cancelled())

    def judge(check: Check) -> CheckResult:
        return CheckJudge(repo, joint, check, merged).result()

    with ThreadPoolExecutor(min(len(checks), 64)) as pool:
        try:
            return list(pool.map(judge, checks))
        finally:
            stopped.set()


def passes(run: CheckRun) -> bool:
    return fault_of(run) is None


class CheckJudge:
    """Gives the verdict of one check on one merged tree."""

    def __init__(
        self, repo: Repository, context: CheckContext, check: Check, merged: MergedTree
    ) -> None:
        self.repo = repo
        self.context = context
        self.check = check
        self.merged = merged
        self.runs = CachedCheck(repo, context, check, merged.target)
        self.allowed = PatternSet(merged.test_changes)

    def result(self) -> CheckResult:
        check = self.check
        doing = "(hidden)"
        if not check.hidden:
            doing = one_line(check.script)
        own = self.runs.run(self.merged.tree, doing, passes)
        fault = fault_of(own)
        if fault:
            result = self._result(own, False, fault)
        elif check.proves:
            result = self._proof(own, self._trees())
        else:
            result = self._by_the_target(own, self._trees())
        if check.hidden:
            result = CheckResult(check.name, result.passed, hidden=True, run=result.run)
        if self.runs.has_run:
            self.context.progress(str(result))
        return result

    @cached_property
    def _changes(self) -> Sequence[Change]:
        return changes(self.repo.git, self.merged.target, self.merged.tree)

    def _trees(self) -> TreePair:
        return TreePair(
            self.repo.git,
            self.merged.target,
            self.merged.tree,
            self._changes,
            self.check,
            self.context.settings,
            self.merged.region,
        )

    def _proof(self, own: CheckRun, trees: TreePair) -> CheckResult:
        """A check marked `proves` must also fail without the delivery's code."""
        mirror = self.runs.run(trees.deliverys_tests(), "on the target's code", _disproves)
        if _disproves(mirror):
            return self._result(own, True, f"{_passed(own)}; fails on the target")
        if passes(mirror):
            why = "passes on the target's code too"
        else:
            why = "no test fails on the target's code"
        return self._result(mirror, False, f"it proves nothing: {why}")

    def _by_the_target(self, own: CheckRun, trees: TreePair) -> CheckResult:
        """The delivery's code must also pass the target's version of the tests."""
        overlay = trees.targets_tests(self.allowed)
        second = self._with_targets_tests(own, trees, overlay)
        before = self._targets_own_run(trees, overlay, own, second)
        found = lapses(before, second.report, lambda file: self._is_excused(file, overlay))
        if not found and not second.report.failed and second.exit_code != 0:
            found = _unexplained(own, second, overlay)
        found += trees.changed_doctests({test.file for test in before.tests})
        found = [lapse for lapse in found if not self.allowed.covers(lapse.name)]

        accepted = set(self.merged.accepted)
        remaining = [lapse for lapse in found if not _is_accepted(lapse, accepted)]
        if remaining:
            named = first_few([str(lapse) for lapse in remaining], 5)
            result = self._result(second, False, f"the target's tests do not hold: {named}")
            return replace(result, lapses=tuple(remaining[:MOST_NAMES]))
        verdict = _passed(own)
        if found:
            verdict += f"; {counted(len(found), 'test change')} accepted"
        return self._result(own, True, verdict)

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
        tree = tree_of(self.repo.git, self.merged.target)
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

    def _result(self, run: CheckRun, passed: bool, verdict: str) -> CheckResult:
        result = CheckResult(
            name=self.check.name,
            passed=passed,
            script=self.check.script,
            verdict=verdict,
            exit_code=run.exit_code,
            seconds=run.seconds,
            run=run.number,
        )
        if passed:
            return result
        failing = [test.id for test in run.report.tests if test.outcome == "failed"]
        return replace(result, tail=run.tail, failing=tuple(dict.fromkeys(failing))[:MOST_NAMES])


def _is_accepted(lapse: Lapse, accepted: set[str]) -> bool:
    """A reviewer accepts every change, or names a test or its file."""
    return not accepted.isdisjoint({ANY_CHANGE, lapse.name, lapse.file or lapse.name})


def _passed(run: CheckRun) -> str:
    if not run.report.runners:
        return "exit 0"
    text = counted(run.report.passed, "test")
    if run.report.skipped:
        text += f", {run.report.skipped} skipped"
    return text


def _disproves(mirror: CheckRun) -> bool:
    if mirror.report.runners:
        return bool(mirror.report.failed) or mirror.exit_code is None
    return mirror.exit_code not in (0, *NOT_RUNNABLE)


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
