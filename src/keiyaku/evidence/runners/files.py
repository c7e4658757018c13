"""Reports that come as files: the records of Keiyaku's probes, and JUnit XML."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from keiyaku.evidence.tests.reports import Outcome, Run, Test


class Record(Struct, frozen=True):
    """What a probe writes as its runner starts, and again as it ends."""

    runner: str
    started: float = 0
    state: Literal["started", "finished", "stopped"] = "started"
    tests: tuple[tuple[str, str, Outcome], ...] = ()  # Path of the file, name in it, outcome.


def read_record(data: bytes) -> Record:
    try:
        return msgspec.json.decode(data.decode(errors="replace"), type=Record)
    except msgspec.DecodeError:
        return Record("a test runner")


def recorded_run(record: Record, tree: str) -> Run:
    tests = []
    for path, name, outcome in record.tests:
        file = _within(tree, path)
        place = file or _within(os.path.dirname(tree), path) or os.path.basename(path)
        tests.append(Test("::".join(filter(None, (place, name))), file, outcome))
    return Run(record.runner, tuple(tests), finished=record.state == "finished")


def junit_run(data: bytes, tree: str) -> Run | None:
    """None if this is some other kind of XML."""
    if not re.search(rb"<testsuites?[\s>/]", data[:4096]):
        return None
    from junitparser import JUnitXml, JUnitXmlError

    try:
        cases = [case for suite in JUnitXml.fromstring(data) for case in suite]
    except JUnitXmlError:
        return None
    except (SyntaxError, ValueError, LookupError, RecursionError):
        return Run("JUnit XML", finished=False)
    tests = []
    for case in cases:
        outcome: Outcome = "skipped" if case.is_skipped else "passed"
        if case.is_failure or case.is_error:
            outcome = "failed"
        name = "::".join(filter(None, (case.classname, case.name))).replace(f"{tree}/", "")
        tests.append(Test(name, _within(tree, case._elem.get("file", "")), outcome))
    return Run("JUnit XML", tuple(tests))


def with_junit(runs: Sequence[Run], files: Sequence[Run]) -> list[Run]:
    """Add the JUnit files, such that no run counts twice."""
    known = {(_last_name(test), test.outcome) for run in runs for test in run.tests}
    new = [
        file
        for file in files
        if not file.tests or any((_last_name(t), t.outcome) not in known for t in file.tests)
    ]
    tallies = [Counter(test.outcome for test in file.tests) for file in new]
    tallies.append(sum(tallies, Counter()))
    # Where a printed summary and the files agree, the files have the names.
    return new + [
        Run(run.runner, run.tests, finished=run.finished)
        if Counter(run.unnamed) in tallies
        else run
        for run in runs
    ]


def _last_name(test: Test) -> str:
    return re.split(r"::| > |\.", test.id)[-1]


def _within(directory: str, path: str) -> str:
    whole = os.path.normpath(os.path.join(directory, path))
    return whole.removeprefix(f"{directory}/") if whole.startswith(f"{directory}/") else ""
