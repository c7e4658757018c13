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
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.run_cache import CachedCheck, fault_of, passes
from keiyaku.contract.verify.second_run import SecondRun
from keiyaku.evidence.tests.regressions import Lapse
from keiyaku.git.commits import Change, changes
from keiyaku.system.text import counted, first_few, one_line

NOT_RUNNABLE = (126, 127)
MOST_NAMES = 200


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
        found, second = SecondRun(self.runs, trees, self._changes, self.allowed).lapses(own)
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
