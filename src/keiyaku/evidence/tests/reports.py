"""What the test runners of one check say that they ran."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "skipped"]


class Test(Struct, frozen=True):
    """A test, or a file or package that could not be loaded. An expected failure is a skip."""

    id: str  # The same in every run and checkout.
    file: str  # From the checkout's root; empty if unknown or outside it.
    outcome: Outcome


class Report(Struct, frozen=True):
    runners: tuple[str, ...] = ()  # Empty if the check was no test run.
    tests: tuple[Test, ...] = ()
    # The counts include tests that are known only by count.
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    unfinished: tuple[str, ...] = ()  # Runners that gave no report, or stopped short.


class Run(Struct, frozen=True):
    """One start of one runner."""

    runner: str
    tests: tuple[Test, ...] = ()
    unnamed: Mapping[Outcome, int] = {}
    finished: bool = True


_WEIGHT = {"skipped": 0, "passed": 1, "failed": 2}


def combine(runs: Sequence[Run]) -> Report:
    """A test that several runs name counts once. A failure outranks a pass, and a pass a skip."""
    tests: dict[str, Test] = {}
    counts: Counter[Outcome] = Counter()
    for run in runs:
        counts.update(run.unnamed)
        for test in _numbered(run.tests):
            tests[test.id] = max(tests.get(test.id, test), test, key=lambda t: _WEIGHT[t.outcome])
    counts.update(test.outcome for test in tests.values())
    return Report(
        tuple(sorted({run.runner for run in runs})),
        tuple(tests[name] for name in sorted(tests)),
        counts["passed"],
        counts["failed"],
        counts["skipped"],
        tuple(sorted({run.runner for run in runs if not run.finished})),
    )


def _numbered(tests: Sequence[Test]) -> Iterator[Test]:
    """Some runners let two tests have one name."""
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.id] += 1
        nth = seen[test.id]
        yield test if nth == 1 else Test(f"{test.id} #{nth}", test.file, test.outcome)
