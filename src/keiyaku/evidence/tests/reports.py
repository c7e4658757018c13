"""What the test runners of one check say that they ran."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "skipped"]

MOST_LOADED = 5000  # The list of loaded files is stored with every run.


class Test(Struct, frozen=True):
    """A test, or a file or package that could not be loaded. An expected failure is a skip."""

    id: str  # The same in every run and checkout.
    file: str  # From the checkout's root; empty if unknown or outside it.
    outcome: Outcome


def build_failure(file: str) -> Test:
    """Stands for a file that the compiler refused. The tests of other files then cannot run."""
    return Test(f"the build of {file}", file, "failed")


class RunnerReport(Struct, frozen=True):
    """All the runs of one check together. It is stored as JSON, so its field names are fixed."""

    runners: tuple[str, ...] = ()  # Empty if the check was no test run.
    tests: tuple[Test, ...] = ()
    # The counts include tests that are known only by count.
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    unfinished: tuple[str, ...] = ()  # Runners that gave no report, or stopped short.
    # The files of the checkout that the runners loaded or opened, where their probes can tell.
    loaded: tuple[str, ...] = ()


class RunnerRun(Struct, frozen=True):
    """One start of one runner."""

    runner: str
    tests: tuple[Test, ...] = ()
    unnamed: Mapping[Outcome, int] = {}  # Tests that are known only by count.
    finished: bool = True
    # In seconds since the epoch. Only a probe knows them, and both are 0 otherwise.
    started: float = 0
    ended: float = 0


_WEIGHT = {"skipped": 0, "passed": 1, "failed": 2}


def combine(runs: Sequence[RunnerRun]) -> RunnerReport:
    """A test that several runs name counts once. A failure outranks a pass, and a pass a skip."""
    tests: dict[str, Test] = {}
    counts: Counter[Outcome] = Counter()
    for run in runs:
        counts.update(run.unnamed)
        for test in _numbered(run.tests):
            known = tests.get(test.id)
            if known is None or _WEIGHT[test.outcome] > _WEIGHT[known.outcome]:
                tests[test.id] = test
    counts.update(test.outcome for test in tests.values())
    return RunnerReport(
        runners=tuple(sorted({run.runner for run in runs})),
        tests=tuple(tests[name] for name in sorted(tests)),
        passed=counts["passed"],
        failed=counts["failed"],
        skipped=counts["skipped"],
        unfinished=tuple(sorted({run.runner for run in runs if not run.finished})),
    )


def _numbered(tests: Sequence[Test]) -> Iterator[Test]:
    """Number the tests that share a name, as some runners allow."""
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.id] += 1
        nth = seen[test.id]
        if nth == 1:
            yield test
        else:
            yield Test(f"{test.id} #{nth}", test.file, test.outcome)
