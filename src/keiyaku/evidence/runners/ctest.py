"""CTest: the JUnit XML that `planted/ctest.sh` asks for, or else what it prints.

There is no such report before CMake 3.21, nor under `make test`, which starts it by its full path.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from keiyaku.evidence.runners.asked_reports import cases_by_report
from keiyaku.evidence.runners.c_sources import CSources
from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.protocol import INDENT, CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.stand_in import with_hidden_failure
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_PREFIX = "ctest::"
_RESULT = lazy_pattern(
    r" *(?:\d+/\d+ +)?Test +#(?P<number>\d+): (?P<name>.+?) \.*(?:   Passed|\*\*\*(?P<word>.*?))"
    r" +[\d.]+ sec"
)
# A test that fails for its output has the pattern in its result, which then ends on the next line.
_FAILURE = lazy_pattern(
    r" *(?:\d+/\d+ +)?Test +#(?P<number>\d+): (?P<name>.+?) \.*\*\*\*(?P<word>.*)"
)
_SUMMARY = lazy_pattern(r"\d+% tests passed(, \d+ tests? failed)? out of \d+")
_NOTHING_TO_RUN = ("No tests were found!!!", "No test configuration file found!")


class _CTestRun(Struct):
    results: dict[str, tuple[str, Outcome]] = {}  # By number. With --repeat, the last try counts.
    finished: bool = False

    @property
    def names(self) -> list[str]:
        return sorted(name for name, _ in self.results.values())


class CTestReader(Runner):
    runner = "ctest"
    line_starts: ClassVar[Sequence[bytes]] = (
        INDENT + rb"(?:\d++/\d++ ++)?Test ++#",
        rb"\d++% tests passed",
        rb"No test",
    )

    def __init__(self) -> None:
        self._runs: list[_CTestRun] = []
        self._reports: Directory | None = None

    def prepare(self, start: CheckStart) -> None:
        self._reports = Directory(str(start.home / "ctest"))
        if not start.only or not all(test.id.startswith(_PREFIX) for test in start.only):
            return
        names = [test.id.removeprefix(_PREFIX) for test in start.only]
        pattern = "|".join(re.sub(r"[][\\^$.|?*+()]", r"\\\g<0>", name) for name in names)
        # A number at its end tells apart tests that share a name, and is no part of that name.
        if not any(re.search(r" #\d+$", name) for name in names):
            (start.home / "only-ctest").write_text(f"^({pattern})$", "utf-8")

    def read_line(self, line: str) -> None:
        result = _RESULT.fullmatch(line) or _FAILURE.fullmatch(line)
        if result:
            self._current().results[result["number"]] = (result["name"], _outcome(result["word"]))
        elif _SUMMARY.fullmatch(line) or line in _NOTHING_TO_RUN:
            self._current().finished = True

    def _current(self) -> _CTestRun:
        if not self._runs or self._runs[-1].finished:
            self._runs.append(_CTestRun())
        return self._runs[-1]

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        sources = CSources(Directory(files.tree))
        runs = []
        for run in self._reported_or_printed():
            tests = []
            for number in sorted(run.results, key=lambda number: number.zfill(9)):
                name, outcome = run.results[number]
                tests.append(Test(_PREFIX + name, sources.file_of_ctest(name), outcome))
            runs.append(RunnerRun(self.runner, tuple(tests), finished=run.finished))
        return earlier + with_hidden_failure(runs, self.runner, "ctest", files)

    def _reported_or_printed(self) -> list[_CTestRun]:
        printed = list(self._runs)
        reported = []
        for cases in cases_by_report(self._reports):
            run = _CTestRun(finished=True)
            for number, case in enumerate(cases):
                run.results[str(number)] = (case.get("name", ""), _reported_outcome(case))
            reported.append(run)
            twins = [each for each in printed if each.names == run.names]
            same = [each for each in twins if _outcomes(each) == _outcomes(run)]
            if twins:
                printed.remove((same or twins)[0])
        return reported + printed


def _outcomes(run: _CTestRun) -> list[tuple[str, Outcome]]:
    return sorted(run.results.values())


def _reported_outcome(case: "Element") -> Outcome:
    """The report also calls a test skipped whose program is missing, though CTest fails for it."""
    status = case.get("status")
    if status == "run":
        return "passed"
    reasons = [skip.get("message", "") for skip in case.iter("skipped")]
    if status == "disabled" or any(reason.startswith("SKIP_") for reason in reasons):
        return "skipped"
    return "failed"


def _outcome(word: str | None) -> Outcome:
    """A plain `Not Run` means that the program or a fixture is missing, and CTest fails for it."""
    if word is None:
        return "passed"
    if word.startswith(("Skipped", "Not Run (Disabled)")):
        return "skipped"
    return "failed"
