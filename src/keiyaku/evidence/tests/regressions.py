"""Whether the target's tests still hold: its own run, against a run on the delivery's code."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from keiyaku.evidence.tests.reports import RunnerReport, build_failure

UNNAMED = "the target's tests"
FAILS = "fails"
NO_LONGER_RUNS = "no longer runs"
STILL_FAILS = "fails (it failed on the target too)"


class Lapse(Struct, frozen=True):
    """An expectation of the target's that the delivery does not meet."""

    name: str  # A test, or a file of the check's machinery.
    how: str
    file: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.how}"


def lapses(before: RunnerReport, now: RunnerReport, excused: Callable[[str], bool]) -> list[Lapse]:
    """What held in the target's run `before`, and does not hold `now` on the delivery's code.

    `excused` is asked of each test's file, which is empty where the runner does not say.
    """
    found = _failing(before, now)
    found += _skipped_or_missing(before, now)
    found += _by_count(before, now)
    if now.unfinished and not before.unfinished and not found:
        found.append(Lapse(UNNAMED, f"were cut short under {now.unfinished[0]}"))
    found = [lapse for lapse in dict.fromkeys(found) if not excused(lapse.file)]
    # One file that does not compile stops the tests of many others, which are not to blame.
    if any(lapse.name == build_failure(lapse.file).id for lapse in found):
        return [lapse for lapse in found if lapse.how != NO_LONGER_RUNS]
    return found


def unexplained_skips(now: RunnerReport) -> list[Lapse]:
    """The skipped tests, for when no run of the target's tells whether it skips them too."""
    why = "and the check fails on the target before its tests start, so the skip may be new"
    skipped = [test for test in now.tests if test.outcome == "skipped"]
    found = [Lapse(test.id, f"is skipped, {why}", test.file) for test in skipped]
    if now.skipped > len(skipped):
        found.append(Lapse(UNNAMED, f"have {now.skipped - len(skipped)} skipped, {why}"))
    return found


def _failing(before: RunnerReport, now: RunnerReport) -> list[Lapse]:
    # A test that failed already still counts, since making it pass may be the very job.
    had_failed = {test.id for test in before.tests if test.outcome == "failed"}
    found = []
    for test in now.tests:
        if test.outcome != "failed":
            continue
        if test.id in had_failed:
            found.append(Lapse(test.id, STILL_FAILS, test.file))
        else:
            found.append(Lapse(test.id, FAILS, test.file))
    return found


def _skipped_or_missing(before: RunnerReport, now: RunnerReport) -> list[Lapse]:
    had_run = {test.id: test for test in before.tests if test.outcome != "skipped"}
    runs_now = {test.id: test for test in now.tests if test.outcome != "skipped"}
    outcomes = {test.id: test.outcome for test in now.tests}
    # A file that no longer loads fails under a new name. Its tests need not be listed as well.
    broken = {t.file for t in now.tests if t.outcome == "failed" and t.id not in had_run}
    # A name may hold a time or an address, so a test is missed only if its file ran fewer.
    shortfall = Counter(test.file for test in had_run.values())
    shortfall.subtract(test.file for test in runs_now.values())
    found = []
    for test in had_run.values():
        if outcomes.get(test.id) == "skipped":
            found.append(Lapse(test.id, "is now skipped", test.file))
        elif test.id not in outcomes and shortfall[test.file] > 0 and test.file not in broken:
            found.append(Lapse(test.id, NO_LONGER_RUNS, test.file))
    return found


def _by_count(before: RunnerReport, now: RunnerReport) -> list[Lapse]:
    ran_before, _ = _unnamed(before)
    ran_now, failed_now = _unnamed(now)
    if failed_now:
        return [Lapse(UNNAMED, f"have {failed_now} failing")]
    if ran_now < ran_before and now.passed + now.failed < before.passed + before.failed:
        return [Lapse(UNNAMED, f"were {ran_before}, and now {ran_now} run")]
    return []


def _unnamed(report: RunnerReport) -> tuple[int, int]:
    """How many tests that are known only by count ran, and how many of those failed."""
    named = Counter(test.outcome for test in report.tests)
    failed = max(0, report.failed - named["failed"])
    return max(0, report.passed - named["passed"]) + failed, failed
