"""What a run's failures mean: broken by the delivery, flaky, or failing on the target as well."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record.entries import CheckRun
from keiyaku.evidence.tests.reports import Test
from keiyaku.system.bounded import KILLED

# How often a failure must recur to be believed. A test that fails one run in ten then blocks
# about one sound run in three thousand.
TRIES = 3


def fault_of(run: CheckRun) -> str | None:
    """Why a run is no pass. The runner's own report outranks an exit status of 0."""
    report = run.report
    if run.exit_code is None:
        return "timed out"
    if run.exit_code:
        if report.runners and not (report.passed or report.failed or report.unfinished):
            return f"exit {run.exit_code}: {report.runners[0]} ran no test"
        return f"exit {run.exit_code}"
    if report.failed:
        return f"exit 0, but {report.failed} failed"
    if report.unfinished:
        return f"exit 0, but {report.unfinished[0]} stopped before it had reported"
    if report.runners and not report.passed and not run.known:
        return f"exit 0, but {report.runners[0]} ran no test"
    return None


def passes(run: CheckRun) -> bool:
    return fault_of(run) is None


def was_killed(run: CheckRun) -> bool:
    return run.exit_code in KILLED


def failing(run: CheckRun) -> list[Test]:
    return [test for test in run.report.tests if test.outcome == "failed"]


def passing_ids(run: CheckRun) -> set[str]:
    return {test.id for test in run.report.tests if test.outcome == "passed"}


def is_false_start(run: CheckRun, targets_run: Callable[[], CheckRun | None]) -> bool:
    """Whether a run failed before any test, though the target shows that the check has some."""
    if run.exit_code in (0, None) or run.after_failure or _has_tests(run):
        return False
    there = targets_run()
    return there is not None and _has_tests(there)


def _has_tests(run: CheckRun) -> bool:
    return bool(run.report.passed or run.report.failed or run.report.skipped)


class Reruns(Protocol):
    """The further runs of one check that a failure on one tree may call for."""

    def whole(self) -> CheckRun:
        """A new run, made just as the first was."""

    def lenient(self, only: Sequence[Test] = ()) -> CheckRun:
        """A new run in which a failing test stops no later step."""

    def on_target(self, attempt: int) -> CheckRun | None:
        """A run on the target, which may be a stored one. None if its setup fails."""

    def passed_below(self) -> set[str]:
        """The tests that passed when the lower members of a stack were verified."""


class OnTarget(Struct, frozen=True):
    """How some tests fare on the target. One that it lacks or skips is in neither set."""

    passing: set[str]
    failing: set[str]


def on_target(reruns: Reruns, tests: Sequence[Test], known: Collection[str]) -> OnTarget:
    """The target's run can flake too, so a failure there must recur, unless it is a known one."""
    undecided = {test.id for test in tests}
    passed: set[str] = set()
    failed: set[str] = set()
    for attempt in range(TRIES):
        run = reruns.on_target(attempt)
        if run is None:
            break
        passed |= undecided & passing_ids(run)
        undecided &= {*run.known, *(test.id for test in failing(run))}
        failed |= undecided
        undecided -= set(known)
        if not undecided:
            break
    return OnTarget(passed, failed - passed)


class Settled(Struct, frozen=True):
    run: CheckRun  # The run to judge by.
    flakes: tuple[str, ...] = ()  # A test is named once for each of its failures that went away.


def settle(reruns: Reruns, first: CheckRun, known: Collection[str], *, lenient: bool) -> Settled:
    """Look into a failed run. `lenient` says how it was made, and `known` is `knownFailures`."""
    run = first
    flakes: list[str] = []
    tries_left = TRIES
    while failing(run) and run.exit_code is not None:
        tests = failing(run)
        target = on_target(reruns, tests, known)
        excused = target.failing.intersection(known)
        suspects = [test for test in tests if test.id not in excused]
        if not suspects and lenient:
            run = with_known_failures(run, excused)
            break
        if not suspects:
            # The known failure may have kept the check's later steps from running at all.
            lenient = True
            run = reruns.lenient()
            continue
        ids = [test.id for test in suspects]
        could_be_flaky = (target.passing | reruns.passed_below()).issuperset(ids)
        if not could_be_flaky or not tries_left or not _pass_alone(reruns, suspects):
            return Settled(run)
        tries_left -= 1
        flakes += ids
        if lenient:
            run = reruns.lenient()
        else:
            run = reruns.whole()
    # A test that was left out of the last run has not been shown to pass in the whole check.
    if flakes and not (passes(run) and passing_ids(run).issuperset(flakes)):
        if passes(run):
            return Settled(first)
        return Settled(run)
    return Settled(replace(run, flaky=tuple(dict.fromkeys(flakes))), tuple(flakes))


def _pass_alone(reruns: Reruns, tests: Sequence[Test]) -> bool:
    for _ in range(TRIES):
        passed = passing_ids(reruns.lenient(only=tests))
        tests = [test for test in tests if test.id not in passed]
        if not tests:
            return True
    return False


def with_known_failures(run: CheckRun, excused: Collection[str]) -> CheckRun:
    """Count them as skipped, as a runner does with a failure that is expected.

    A run that fails all the same is left as it is, so that nobody takes it for explained.
    """
    if run.exit_code != 0:
        return run
    tests = []
    for test in run.report.tests:
        if test.id in excused:
            test = replace(test, outcome="skipped")
        tests.append(test)
    report = replace(
        run.report,
        tests=tuple(tests),
        failed=run.report.failed - len(excused),
        skipped=run.report.skipped + len(excused),
    )
    return replace(run, report=report, known=tuple(sorted(excused)))
