"""Whether the target's tests still hold: its own run, against a run on the delivery's code."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from keiyaku.evidence.tests.reports import Report

UNNAMED = "the target's tests"
STILL_FAILS = "fails (it failed on the target too)"


class Lapse(Struct, frozen=True):
    """An expectation of the target's that the delivery does not meet."""

    name: str  # A test, or a file of the check's machinery.
    how: str
    file: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.how}"


def lapses(before: Report, now: Report, excused: Callable[[str], bool]) -> list[Lapse]:
    """`excused` is asked of each test's file, which is empty where the runner does not say."""
    had_run = {test.id: test for test in before.tests if test.outcome != "skipped"}
    outcomes = {test.id: test.outcome for test in now.tests}
    # A test that failed already still judges: making it pass may be the very job.
    had_failed = {test.id for test in before.tests if test.outcome == "failed"}
    found = [
        Lapse(test.id, STILL_FAILS if test.id in had_failed else "fails", test.file)
        for test in now.tests
        if test.outcome == "failed"
    ]
    broken = {lapse.file for lapse in found if lapse.name not in had_run}

    # A name may hold a time or an address, so a test is missed only if its file ran fewer.
    shortfall = Counter(test.file for test in had_run.values())
    shortfall.subtract({t.id: t.file for t in now.tests if t.outcome != "skipped"}.values())
    for test in had_run.values():
        if outcomes.get(test.id) == "skipped":
            found.append(Lapse(test.id, "is now skipped", test.file))
        elif test.id not in outcomes and shortfall[test.file] > 0 and test.file not in broken:
            found.append(Lapse(test.id, "no longer runs", test.file))

    ran_before, _ = _unnamed(before)
    ran_now, failed_now = _unnamed(now)
    if failed_now:
        found.append(Lapse(UNNAMED, f"have {failed_now} failing"))
    elif ran_now < ran_before and now.passed + now.failed < before.passed + before.failed:
        found.append(Lapse(UNNAMED, f"were {ran_before}, and now {ran_now} run"))
    if now.unfinished and not before.unfinished and not found:
        found.append(Lapse(UNNAMED, f"were cut short under {now.unfinished[0]}"))
    return [lapse for lapse in dict.fromkeys(found) if not excused(lapse.file)]


def _unnamed(report: Report) -> tuple[int, int]:
    """How many tests that are known only by count ran, and how many of those failed."""
    named = Counter(test.outcome for test in report.tests)
    failed = max(0, report.failed - named["failed"])
    return max(0, report.passed - named["passed"]) + failed, failed
