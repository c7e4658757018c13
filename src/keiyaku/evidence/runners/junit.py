"""JUnit XML, which many runners can write."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace

from keiyaku.evidence.runners.names import join_id, path_within
from keiyaku.evidence.runners.protocol import CheckFiles
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test

_RUNNER = "JUnit XML"


class JUnitReader:
    line_starts: ClassVar[Sequence[bytes]] = ()

    def read_line(self, line: str) -> None:
        """The format comes only in files."""

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        known: set[tuple[str, Outcome]] = set()
        for run in earlier:
            known |= _results(run)
        new = []
        for file in files.new_xml():
            # What a recorded run wrote is its own report, or the work of one of its tests.
            if any(run.started < file.modified < run.ended for run in earlier):
                continue
            parsed = _parse(file.data, files.tree)
            if parsed is None:
                continue
            if not parsed.tests or not _results(parsed) <= known:
                new.append(parsed)
        return new + _without_repeated_counts(earlier, new)


def _parse(data: bytes, tree: str) -> RunnerRun | None:
    """None if this is some other kind of XML."""
    if not re.search(rb"<testsuites?[\s>/]", data[:4096]):
        return None
    from junitparser import JUnitXml, JUnitXmlError, TestCase  # Slow to load, and seldom needed.

    cases: list[TestCase] = []
    try:
        for suite in JUnitXml.fromstring(data):
            cases.extend(suite)
    except JUnitXmlError:
        return None
    except (SyntaxError, ValueError, LookupError, RecursionError):
        return RunnerRun(_RUNNER, finished=False)
    tests = []
    for case in cases:
        outcome: Outcome = "passed"
        if case.is_failure or case.is_error:
            outcome = "failed"
        elif case.is_skipped:
            outcome = "skipped"
        name = join_id(case.classname, case.name).replace(f"{tree}/", "")
        tests.append(Test(name, path_within(tree, case._elem.get("file", "")), outcome))
    return RunnerRun(_RUNNER, tuple(tests))


def _results(run: RunnerRun) -> set[tuple[str, Outcome]]:
    """Each test's outcome, by the last part of its id. Formats differ in the other parts."""
    return {(_last_name(test), test.outcome) for test in run.tests}


def _last_name(test: Test) -> str:
    return re.split(r"::| > |\.", test.id)[-1]


def _without_repeated_counts(runs: list[RunnerRun], xml: list[RunnerRun]) -> list[RunnerRun]:
    """Drop a printed summary that agrees with one file or with all, since files have the names."""
    tallies = []
    total: Counter[Outcome] = Counter()
    for run in xml:
        tally = Counter(test.outcome for test in run.tests)
        tallies.append(tally)
        total += tally
    tallies.append(total)
    kept = []
    for run in runs:
        if Counter(run.unnamed) in tallies:
            kept.append(replace(run, unnamed={}))
        else:
            kept.append(run)
    return kept
