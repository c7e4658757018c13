"""The verdict of a check: on the delivery as it is, and by the standards that the target set."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.record.entries import ANY_CHANGE, CheckResult, CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import covers
from keiyaku.contract.verify.overlays import Overlay, Sides
from keiyaku.contract.verify.run_cache import Runner, fault_of
from keiyaku.errors import Refused
from keiyaku.evidence.tests.regressions import UNNAMED, Lapse, lapses
from keiyaku.evidence.tests.reports import Report
from keiyaku.git.commits import changes, tree_of
from keiyaku.system.text import counted, first_few, one_line

NOT_RUNNABLE = (126, 127)
MOST_NAMES = 200
NO_REPORT = Report((), (), 0, 0, 0, ())


class Subject(Struct, frozen=True):
    """A merged tree, the target's commit beneath it, and what the terms allow it."""

    target: str
    tree: str
    region: tuple[str, ...] = ()
    test_changes: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()


def run_all(
    repo: Repository, context: CheckContext, checks: Sequence[Check], subject: Subject
) -> list[CheckResult]:
    """Side by side, as far as the shared limit lets them."""
    if len(checks) < 2:
        return [Judging(repo, context, check, subject).result() for check in checks]
    from concurrent.futures import ThreadPoolExecutor

    stopped: list[bool] = []
    joint = replace(context, cancelled=lambda: bool(stopped) or context.cancelled())
    with ThreadPoolExecutor(min(len(checks), 64)) as pool:
        try:
            return list(
                pool.map(lambda check: Judging(repo, joint, check, subject).result(), checks)
            )
        finally:
            stopped.append(True)


def passes(run: CheckRun) -> bool:
    return fault_of(run) is None


class Judging:
    def __init__(
        self, repo: Repository, context: CheckContext, check: Check, subject: Subject
    ) -> None:
        self.repo = repo
        self.context, self.check, self.subject = context, check, subject
        self.runner = Runner(repo, context, check, subject.target)

    def result(self) -> CheckResult:
        check = self.check
        own = self.runner.run(
            self.subject.tree, "(hidden)" if check.hidden else one_line(check.script), passes
        )
        if fault := fault_of(own):
            result = self._result(own, False, fault)
        else:
            git, target, tree = self.repo.git, self.subject.target, self.subject.tree
            changed = changes(git, target, tree)
            sides = Sides(
                git, target, tree, changed, check, self.context.settings, self.subject.region
            )
            result = self._proof(own, sides) if check.proves else self._by_the_target(own, sides)
        if check.hidden:
            result = CheckResult(check.name, result.passed, hidden=True, run=result.run)
        if self.runner.has_run:
            self.context.progress(str(result))
        return result

    def _proof(self, own: CheckRun, sides: Sides) -> CheckResult:
        mirror = self.runner.run(sides.deliverys_tests(), "on the target's code", _disproves)
        if _disproves(mirror):
            return self._result(own, True, f"{_passed(own)}; fails on the target")
        why = (
            "passes on the target's code too"
            if passes(mirror)
            else "no test fails on the target's code"
        )
        return self._result(mirror, False, f"it proves nothing: {why}")

    def _by_the_target(self, own: CheckRun, sides: Sides) -> CheckResult:
        overlay, second = sides.targets_tests(self.subject.test_changes), own
        if overlay.edits and (
            sides.target_has_tests
            or any(path.endswith(".rs") for path in overlay.edits)
            or not own.report.runners
        ):
            tree = sides.merged.edited(overlay.edits)
            second = self.runner.run(tree, "with the target's tests", passes, lenient=True)
        before = self._targets_own_run(sides, overlay, own, second)
        listed = self.subject.test_changes
        found = lapses(before, second.report, lambda file: self._is_excused(file, overlay))
        if not found and not second.report.failed and second.exit_code != 0:
            found = _unexplained(own, second, overlay)
        found += sides.changed_doctests({test.file for test in before.tests})
        found = [lapse for lapse in found if not covers(listed, lapse.name)]
        accepted = self.subject.accepted
        standing = [x for x in found if not {ANY_CHANGE, x.name, x.file or x.name} & set(accepted)]
        if standing:
            verdict = f"the target's tests do not hold: {first_few([str(x) for x in standing], 5)}"
            return replace(
                self._result(second, False, verdict), lapses=tuple(standing[:MOST_NAMES])
            )
        waived = f"; {counted(len(found), 'test change')} accepted" if found else ""
        return self._result(own, True, _passed(own) + waived)

    def _targets_own_run(
        self, sides: Sides, overlay: Overlay, own: CheckRun, second: CheckRun
    ) -> Report:
        """What landed last was checked on just this tree, so usually there is nothing to run."""
        tree = tree_of(self.repo.git, self.subject.target)
        tree = sides.target.edited(overlay.stubs) if overlay.stubs else tree
        if (known := self.runner.recall(tree)) and passes(known):
            return known.report
        if not (own.report.runners or second.report.runners or sides.machinery.has_runner):
            return NO_REPORT
        try:
            run = self.runner.run(tree, "on the target, to compare", lambda _: True, lenient=True)
        except Refused as refusal:  # The delivery may be what mends the setup.
            if refusal.code != "setup-failed":
                raise
            return NO_REPORT
        return run.report

    def _is_excused(self, file: str, overlay: Overlay) -> bool:
        listed = self.subject.test_changes
        if not file:  # Where the runner names no file, a listed one may be the cause.
            git, subject = self.repo.git, self.subject
            touched = (change.path for change in changes(git, subject.target, subject.tree))
            return (
                bool(listed)
                and any(covers(listed, path) for path in touched)
                and not overlay.put_back
            )
        return file in overlay.stubs or covers(listed, file)

    def _result(self, run: CheckRun, passed: bool, verdict: str) -> CheckResult:
        failing = [test.id for test in run.report.tests if test.outcome == "failed"]
        return CheckResult(
            name=self.check.name,
            passed=passed,
            script=self.check.script,
            verdict=verdict,
            exit_code=run.exit_code,
            seconds=run.seconds,
            tail=() if passed else run.tail,
            failing=() if passed else tuple(dict.fromkeys(failing))[:MOST_NAMES],
            run=run.number,
        )


def _passed(run: CheckRun) -> str:
    skipped = f", {run.report.skipped} skipped" if run.report.skipped else ""
    return f"{counted(run.report.passed, 'test')}{skipped}" if run.report.runners else "exit 0"


def _disproves(mirror: CheckRun) -> bool:
    if mirror.report.runners:
        return bool(mirror.report.failed) or mirror.exit_code is None
    return mirror.exit_code not in (0, *NOT_RUNNABLE)


def _unexplained(own: CheckRun, second: CheckRun, overlay: Overlay) -> list[Lapse]:
    """The second run failed, though no test did: a step such as a linter, or a plain script.

    Beside a test report, only the machinery can be to blame. Leaving the new tests out may well
    fail a coverage threshold.
    """
    files = overlay.machinery if own.report.runners else list(overlay.edits)
    how = "was changed, and with the target's version the check fails"
    if second.exit_code is None and not files:
        return [Lapse(UNNAMED, "time out")]
    return [Lapse(file, how, file) for file in [f for f in files if f in overlay.put_back] or files]
