"""The verdict of a check: on the delivery as it is, and by the standards that the target set."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check, in_running_order
from keiyaku.contract.record.entries import ANY_CHANGE, CheckResult, CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify import older_baseline
from keiyaku.contract.verify.failures import failing, fault_of, passes
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.run_cache import ON_THE_TARGET, CachedCheck, doing, stands_as_a_pass
from keiyaku.contract.verify.second_run import SecondRun
from keiyaku.evidence.tests.regressions import STILL_FAILS, Lapse
from keiyaku.git.commits import Change, changes
from keiyaku.system.text import counted, first_few

NOT_RUNNABLE = (126, 127)
MOST_NAMES = 200
_PLANNING = "planning"
_WITHOUT_ITS_CODE = "on the target's code"


class MergedTree(Struct, frozen=True):
    """A merged tree, the target's commit beneath it, and what the terms allow it."""

    target: str
    tree: str
    region: tuple[str, ...] = ()
    test_changes: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    target_name: str = "the target"
    # False in a stack, whose members showed what their tests prove when each was verified alone.
    seeks_proof: bool = True
    # Whether proof will be sought next, for which each check's status on the target is wanted.
    proof_follows: bool = False
    # Whether a stack is sure to judge it next, and can do so once for all the tests that are added.
    stack_follows: bool = False
    # If set, nothing runs beside the delivery's own run. This is called once that has passed, and
    # raises an error if the rest would be wasted.
    before_further_runs: Callable[[], None] | None = None


class _Lapses(Struct, frozen=True):
    """What came of judging a tree by the target's tests."""

    found: list[Lapse]
    run: CheckRun  # The one that shows it.


def run_all(
    repo: Repository, context: CheckContext, groups: Sequence[Sequence[Check]], merged: MergedTree
) -> list[list[CheckResult]]:
    """Judge the groups side by side, as far as the shared limit on checks lets them.

    The checks of one group share a checkout.
    """
    if len(groups) < 2:
        return [_judge_group(repo, context, group, merged) for group in groups]
    # This loads `logging`, which a delivery with one check should not wait for.
    from concurrent.futures import ThreadPoolExecutor

    # If one check raises an error, the others are told to stop.
    stopped = threading.Event()
    joint = replace(context, cancelled=lambda: stopped.is_set() or context.cancelled())

    def judge(group: Sequence[Check]) -> list[CheckResult]:
        return _judge_group(repo, joint, group, merged)

    with ThreadPoolExecutor(min(len(groups), 64)) as pool:
        try:
            return list(pool.map(judge, groups))
        finally:
            stopped.set()


def judges_of(
    repo: Repository, context: CheckContext, group: Sequence[Check], merged: MergedTree
) -> list["CheckJudge"]:
    """One for each check of a group, in the order in which they run."""
    judges = []
    public: list[Check] = []
    for check in in_running_order(group):
        judges.append(CheckJudge(repo, context, check, merged, tuple(public)))
        if not check.runs_on_a_copy:
            public.append(check)
    for judge in judges:
        judge.runs.fences = [each.runs for each in judges]
    return judges


def _judge_group(
    repo: Repository, context: CheckContext, group: Sequence[Check], merged: MergedTree
) -> list[CheckResult]:
    """The results come in the order in which the checks were written."""
    judges = judges_of(repo, context, group, merged)
    first, *later = [judge.runs for judge in judges]

    def start_the_rest() -> None:
        # A run that is not needed yet must not hold up the first, so this has a thread too.
        first.early.start(_PLANNING, lambda _: _start_early(judges))

    try:
        if merged.before_further_runs:
            runs = first.run_with(later, merged.tree)
            if all(map(passes, runs)):
                merged.before_further_runs()
                start_the_rest()
        else:
            runs = first.run_with(later, merged.tree, meanwhile=start_the_rest)
        first.early.take(_PLANNING)
        for judge, run in zip(judges, runs, strict=True):
            if not passes(run):
                judge.runs.early.cancel(sparing=[ON_THE_TARGET])
        results = _results(judges, runs, merged)
    finally:
        first.early.take(_PLANNING)
        for judge in judges:
            judge.runs.early.cancel()
    return [results[check] for check in group]


def _start_early(judges: Sequence["CheckJudge"]) -> None:
    for judge in judges:
        judge.start_early()


def _results(
    judges: Sequence["CheckJudge"], runs: Sequence[CheckRun], merged: MergedTree
) -> dict[Check, CheckResult]:
    results = {}
    earlier_passed = True
    for judge, run in zip(judges, runs, strict=True):
        if failing(run) and merged.proof_follows and not judge.check.hidden:
            judge.runs.strictly_on_target()  # If it passes, it tells of these tests too.
        if run.after_failure and earlier_passed:
            # A flake or a known failure may have cut short what this fence relies on.
            run = judge.runs.run(merged.tree, doing(judge.check), stands_as_a_pass)
            if not failing(run):  # Any failing tests have been looked into already.
                run = judge.runs.settled_as_delivered(merged.tree, run)
        else:
            run = judge.runs.settled_as_delivered(merged.tree, run)
        results[judge.check] = judge.result(run)
        if not passes(run) and not judge.check.runs_on_a_copy:
            earlier_passed = False
    return results


class CheckJudge:
    """Gives the verdict of one check on one merged tree, after the `earlier` public fences."""

    def __init__(
        self,
        repo: Repository,
        context: CheckContext,
        check: Check,
        merged: MergedTree,
        earlier: Sequence[Check] = (),
    ) -> None:
        self.repo = repo
        self.context = context
        self.check = check
        self.merged = merged
        self.earlier = earlier
        self.runs = CachedCheck(repo, context, check, merged.target, earlier)
        self.allowed = PatternSet(merged.test_changes)

    def start_early(self) -> None:
        """Begin the other runs that the verdict is likely to need."""
        merged = self.merged
        if self.context.settings.parallel_checks < 2:
            return
        trees = self.trees_with_earlier_fences()
        if merged.proof_follows and trees.machinery.has_runner:
            self.runs.start_strictly_on_target()
        if self.check.proves and merged.seeks_proof:
            disproves = partial(_disproves, unsound=set(self.context.settings.known_failures))
            self.runs.start(trees.deliverys_tests(), _WITHOUT_ITS_CODE, disproves)
        elif not self._known_lapses():
            second = SecondRun(self.runs, trees, self._changes, self.allowed, self._older_baseline)
            second.start_early(
                may_wait=merged.stack_follows, with_baseline=not merged.proof_follows
            )

    def result(self, own: CheckRun) -> CheckResult:
        """`own` is the check's run on the delivery as it is."""
        check = self.check
        result = self._judge(own)
        if check.hidden:
            result = CheckResult(check.name, result.passed, hidden=True, run=result.run)
        if self.runs.has_run:
            self.context.progress(str(result))
        return result

    def _judge(self, own: CheckRun) -> CheckResult:
        fault = fault_of(own)
        if fault:
            return self._with_targets_failures(self._result(own, False, fault), own)
        if self.check.proves and self.merged.seeks_proof:
            return self._proof(own, self.trees_with_earlier_fences())
        self.runs.await_target()
        if own.report.runners and self.merged.proof_follows:
            self.runs.strictly_on_target()  # If it passes, it serves as the baseline too.
        result = self._by_the_target(own, self.trees_with_earlier_fences())
        if result.lapses and self.earlier and not self._trees().machinery.executes:
            # It only looks at files, maybe at the very tests that an earlier fence had put back.
            return self._judged_alone() or result
        return result

    def _judged_alone(self) -> CheckResult | None:
        """Its verdict in a checkout of its own. None if it needs the earlier fences to pass."""
        alone = CheckJudge(self.repo, self.context, self.check, self.merged)
        own = alone.runs.run(self.merged.tree, "without the fences before it", passes)
        if not passes(own):
            return None
        return alone._judge(own)

    def _with_targets_failures(self, result: CheckResult, run: CheckRun) -> CheckResult:
        """Add to a failure whether the same thing fails on the target."""
        if self.check.hidden or run.exit_code is None or run.after_failure:
            return result
        name = self.merged.target_name
        if failing(run):
            red = self.runs.failing_on_target(run)
            known = set(self.context.settings.known_failures)
            blocking = tuple(test for test in red if test not in known)[:MOST_NAMES]
            excused = tuple(test for test in red if test in known)
            others = tuple(test for test in result.failing if test not in excused)
            result = replace(result, known=excused, failing=others)
            if blocking:
                return replace(result, red_target=name, red_tests=blocking)
            if excused and not others and run.exit_code and not result.lapses and result.verdict:
                why = "which the known failures were not shown to explain"
                return replace(result, verdict=f"{result.verdict}, {why}")
            return result
        if self.runs.compares_with_base:  # On the target it would find no change to judge.
            return result
        there = self.runs.on_target()
        if not there or there.after_failure or failing(there):
            return result
        if fault_of(there) == fault_of(run):
            return replace(result, red_target=name)
        return result

    def trees_with_earlier_fences(self) -> TreePair:
        """An earlier fence may build this one's tests, so what it runs judges here as well."""
        trees = self._trees()
        for fence in self.earlier:
            trees.machinery.trace(fence.script)
        return trees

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
        unsound = {*self.context.settings.known_failures, *own.flaky}
        disproves = partial(_disproves, unsound=unsound)
        mirror = self.runs.run(trees.deliverys_tests(), _WITHOUT_ITS_CODE, disproves)
        if disproves(mirror) and mirror.after_failure:
            # It may have failed only for want of what the earlier fence did not build.
            why = "it proves nothing: a fence that it needs fails before it on the target's code"
            return self._judged_alone() or self._result(mirror, False, why)
        if disproves(mirror):
            return self._result(own, True, f"{_passed(own)}; fails on the target")
        if passes(mirror):
            why = "passes on the target's code too"
        else:
            why = "no test fails on the target's code"
        return self._result(mirror, False, f"it proves nothing: {why}")

    def _by_the_target(self, own: CheckRun, trees: TreePair) -> CheckResult:
        """The delivery's code must also pass the target's version of the tests."""
        outcome = self._known_lapses() or self._lapses(own, trees)
        found = outcome.found
        second = outcome.run
        remaining = self._unaccepted(found)
        if remaining:
            return self._lapsed(second, remaining)
        verdict = _passed(own)
        if found:
            verdict += f"; {counted(len(found), 'test change')} accepted"
        flaky = tuple(dict.fromkeys(own.flaky + second.flaky))
        return replace(self._result(own, True, verdict), flaky=flaky)

    def _lapses(self, own: CheckRun, trees: TreePair) -> _Lapses:
        older = self._older_baseline
        if older and own.report.skipped > older.report.skipped:
            older = None
        second = SecondRun(self.runs, trees, self._changes, self.allowed, older)
        if self.merged.stack_follows and second.can_wait_for_a_stack(own):
            return _Lapses([], own)
        found, run = second.lapses(own)
        if found and older:  # Only the target's own run can show that the delivery is to blame.
            found, run = SecondRun(self.runs, trees, self._changes, self.allowed).lapses(own)
        # A known failure counts as skipped, which is no change of the delivery's.
        outcome = _Lapses([lapse for lapse in found if lapse.name not in run.known], run)
        if self.runs.has_met_a_failure:  # Otherwise the stored runs tell the same.
            self.runs.keep_note(self._question, msgspec.json.encode(outcome).decode())
        return outcome

    @property
    def _question(self) -> object:
        return [self.merged.tree, self.merged.region, self.merged.test_changes]

    def _known_lapses(self) -> _Lapses | None:
        """An earlier outcome, if it now lets the delivery pass. One that blocks is tried anew."""
        note = self.runs.note(self._question)
        if not note:
            return None
        outcome = msgspec.json.decode(note, type=_Lapses)
        if self._unaccepted(outcome.found):
            return None
        return outcome

    def _unaccepted(self, found: Sequence[Lapse]) -> list[Lapse]:
        accepted = set(self.merged.accepted)
        return [lapse for lapse in found if not _is_accepted(lapse, accepted)]

    @cached_property
    def _older_baseline(self) -> CheckRun | None:
        """Proof needs to know what fails on the target, which only its own run can tell."""
        if self.merged.proof_follows or self.runs.recall(self.runs.targets_tree):
            return None
        trees = self.trees_with_earlier_fences()
        return older_baseline.find(self.repo.git, self.runs, trees)

    def _lapsed(self, second: CheckRun, lapses: Sequence[Lapse]) -> CheckResult:
        result = self._result(second, False, "")
        if not passes(second):
            result = self._with_targets_failures(result, second)
        worded = []
        for lapse in lapses:
            if lapse.name in result.red_tests or lapse.name in result.known:
                lapse = replace(lapse, how=f"fails on {self.merged.target_name} too")
            elif lapse.how == STILL_FAILS:  # The failure on the target did not recur.
                lapse = replace(lapse, how="fails")
            worded.append(lapse)
        named = first_few([str(lapse) for lapse in worded], 5)
        verdict = f"the target's tests do not hold: {named}"
        return replace(result, verdict=verdict, lapses=tuple(worded[:MOST_NAMES]))

    def _result(self, run: CheckRun, passed: bool, verdict: str) -> CheckResult:
        result = CheckResult(
            name=self.check.name,
            passed=passed,
            script=self.check.script,
            verdict=verdict,
            exit_code=run.exit_code,
            seconds=run.seconds,
            run=run.number,
            flaky=run.flaky,
            false_start=run.false_start,
            known=run.known,
            unreported=not run.report.runners,
        )
        if passed:
            return result
        names = [test.id for test in failing(run)]
        return replace(result, tail=run.tail, failing=tuple(dict.fromkeys(names))[:MOST_NAMES])


def _is_accepted(lapse: Lapse, accepted: set[str]) -> bool:
    """A reviewer accepts every change, or names a test or its file."""
    return not accepted.isdisjoint({ANY_CHANGE, lapse.name, lapse.file or lapse.name})


def _passed(run: CheckRun) -> str:
    if not run.report.runners:
        return "exit 0"
    text = counted(run.report.passed, "test")
    skipped = run.report.skipped - len(run.known)
    if skipped:
        text += f", {skipped} skipped"
    if run.known:
        text += f", {counted(len(run.known), 'known failure')}"
    if run.flaky:
        text += f", {len(run.flaky)} flaky"
    return text


def _disproves(mirror: CheckRun, unsound: set[str]) -> bool:
    """`unsound` are the tests that may fail with or without the delivery."""
    if mirror.report.runners:
        discounted = [test for test in failing(mirror) if test.id in unsound]
        return mirror.report.failed > len(discounted) or mirror.exit_code is None
    return mirror.exit_code not in (0, *NOT_RUNNABLE)
