"""JUnit XML, which many runners can write."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.junit_sources import CaseSources
from keiyaku.evidence.runners.names import join_id
from keiyaku.evidence.runners.protocol import CheckFiles, Runner, WrittenFile
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_RUNNER = "JUnit XML"
_SUITES = ("testsuites", "testsuite")


class JUnitReader(Runner):
    runner = _RUNNER

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        known: set[tuple[str, Outcome]] = set()
        for run in earlier:
            known |= _results(run)
        sources = CaseSources(Directory(files.tree))
        new = []
        for file in files.new_xml():
            # What a recorded run wrote is its own report, or the work of one of its tests.
            if any(run.started < file.modified < run.ended for run in earlier):
                continue
            parsed = _parse(file, sources)
            if parsed is None:
                continue
            if not parsed.tests or not _results(parsed) <= known:
                new.append(parsed)
        return new + _without_repeated_counts(earlier, new)


def _parse(file: WrittenFile, sources: CaseSources) -> RunnerRun | None:
    """None if this is some other kind of XML."""
    if not re.search(rb"<testsuites?[\s>/]", file.data[:4096]):
        return None
    from xml.etree import ElementTree  # Slow to load, and seldom needed.

    try:
        root = ElementTree.fromstring(file.data)
        if root.tag not in _SUITES:
            return None
        tests = tuple(_tests(root, (), file.path, sources))
    except (SyntaxError, ValueError, LookupError, RecursionError):
        return RunnerRun(_RUNNER, finished=False)
    return RunnerRun(_RUNNER, tests)


def _tests(
    suite: "Element", around: tuple[str, ...], report: str, sources: CaseSources
) -> Iterator[Test]:
    """The tests of a suite and of the suites in it. `around` names those that it is in."""
    if suite.tag == "testsuite":
        around = (*around, suite.get("name", ""))
    for child in suite:
        if child.tag in _SUITES:
            yield from _tests(child, around, report, sources)
        elif child.tag == "testcase":
            name = child.get("name", "")
            class_name = child.get("classname", "")
            given = child.get("file") or suite.get("file") or ""
            file = sources.file_of(given, [class_name, *reversed(around)], name, report)
            whole = join_id(class_name or join_id(*around), name)
            yield Test(whole.replace(f"{sources.tree.root}/", ""), file, case_outcome(child))
        elif child.tag in ("failure", "error"):  # The suite could not be set up.
            yield Test(join_id(*around) or _RUNNER, "", "failed")


def case_outcome(case: "Element") -> Outcome:
    """Surefire notes each failed try: as `flaky...` if a later one passed, else as `rerun...`."""
    tags = {child.tag for child in case}
    words = {case.get("status", "").lower(), case.get("result", "").lower()}
    if tags & {"failure", "error", "rerunFailure", "rerunError"} or words & {"fail", "failed"}:
        return "failed"
    if "skipped" in tags or words & {"notrun", "disabled", "skipped", "suppressed"}:
        return "skipped"
    return "passed"


def _results(run: RunnerRun) -> set[tuple[str, Outcome]]:
    """Each test's outcome, by the last part of its id. Formats differ in the other parts."""
    return {(_last_name(test), test.outcome) for test in run.tests}


def _last_name(test: Test) -> str:
    name = test.id
    if test.file.endswith(".rs"):  # Nextest puts a space between the binary and the test.
        name = name.rpartition(" ")[2]
    return re.split(r"::| > |\.", name)[-1]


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
