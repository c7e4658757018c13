"""What `go test` prints, plain or with -json.

A package's tests come first, and its name last. Only under -json do packages interleave.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

import msgspec

from keiyaku.evidence.runners.protocol import INDENT, CheckFiles
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test

_RUNNER = "go test"
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_TEST_START = re.compile(r"=== RUN   (\S+)")
_TEST_END = re.compile(r"(?P<indent> *)--- (?P<word>PASS|FAIL|SKIP): (?P<name>\S+) \([\d.]+s\)")
_PACKAGE_END = re.compile(r"(?P<word>ok  |FAIL)\t(?P<name>\S+)(?:\t[\d(]| \[)")

_Outcomes = dict[str, Outcome | None]  # By test name. None for a test that has not ended.


class _JsonEvent(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


class GoReader:
    line_starts: ClassVar[Sequence[bytes]] = (
        rb"=== RUN",
        INDENT + rb"--- ",
        rb"ok  \t",
        rb"FAIL\t",
        rb'\{"Time"',
    )

    def __init__(self) -> None:
        # The tests of packages that have not ended. The key is the package under -json, else "".
        self._streams: dict[str, _Outcomes] = {}
        self._runs: list[RunnerRun] = []
        self._silent_packages: list[str] = []  # They passed, and named no test.

    def read_line(self, line: str) -> None:
        if not line.startswith('{"Time"'):
            self._read_text(line, stream="")
            return
        try:
            event = msgspec.json.decode(line, type=_JsonEvent)
        except msgspec.DecodeError:
            return
        self._read_text(event.output.rstrip(), stream=event.package or "?")

    def _read_text(self, line: str, stream: str) -> None:
        start = _TEST_START.fullmatch(line)
        if start:
            self._streams.setdefault(stream, {}).setdefault(start[1], None)
        end = _TEST_END.fullmatch(line)
        if end:
            self._end_test(end, self._streams.setdefault(stream, {}))
        package = _PACKAGE_END.match(line)
        if package:
            self._end_package(package, self._streams.pop(stream, {}))

    def _end_test(self, end: re.Match[str], outcomes: _Outcomes) -> None:
        name = end["name"]
        if end["indent"] and name not in outcomes:
            return  # No such test has started, so this is something that a test has logged.
        if outcomes.get(name) != "failed":
            outcomes[name] = _OUTCOMES[end["word"]]

    def _end_package(self, end: re.Match[str], outcomes: _Outcomes) -> None:
        package = end["name"]
        failed = end["word"] == "FAIL"
        tests = []
        for name, outcome in outcomes.items():
            if outcome:
                tests.append(Test(f"{package}::{name}", "", outcome))
        if failed and "failed" not in outcomes.values():
            tests.append(Test(package, "", "failed"))
        elif not outcomes and "[no tests to run]" not in end.string:
            self._silent_packages.append(package)
        finished = failed or None not in outcomes.values()
        self._runs.append(RunnerRun(_RUNNER, tuple(tests), finished=finished))

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        runs = earlier + self._runs
        outcome: Outcome = "passed"
        if "go-verbose" in files.marks:
            # Go was asked to name its tests, so a package that named none left before the first.
            outcome = "skipped"
        for package in self._silent_packages:
            runs.append(RunnerRun(_RUNNER, (Test(package, "", outcome),)))
        if any(self._streams.values()):
            runs.append(RunnerRun(_RUNNER, finished=False))
        return runs
