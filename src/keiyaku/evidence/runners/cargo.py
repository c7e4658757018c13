"""What `cargo test` prints. Each test binary counts its tests, names them, and sums up."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.protocol import INDENT, CheckFiles
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test

_RUNNER = "cargo test"
_OUTCOMES: dict[str, Outcome] = {
    "ok": "passed",
    "passed": "passed",
    "FAILED": "failed",
    "failed": "failed",
    "ignored": "skipped",
}
_BINARY = re.compile(r" +Running (?:unittests )?(?P<file>\S+) \(.*/(?P<name>\w+)-[0-9a-f]+\)")
_DOC_TESTS = re.compile(r" +Doc-tests (\S+)")
_NOT_COMPILED = re.compile(r"error: could not compile `(\S+)` \(.*test\b")
_START = re.compile(r"running \d+ tests?")
_TEST = re.compile(r"test (?P<name>.+) \.\.\. (?P<word>ok|FAILED|ignored)(,.*)?")


class CargoReader:
    line_starts: ClassVar[Sequence[bytes]] = (
        INDENT + rb"(?:Running |Doc-tests )",
        rb"test ",
        rb"running ",
        rb"error: could",
    )

    def __init__(self) -> None:
        self._runs: list[RunnerRun] = []
        self._binary = ""
        self._file = ""
        self._tests: list[Test] | None = None  # None while no binary is running.

    def read_line(self, line: str) -> None:
        self._read_cargos_own_line(line)
        if _START.fullmatch(line):
            self._end_unfinished_binary()
            self._tests = []
        elif self._tests is not None:
            self._read_binarys_line(line, self._tests)

    def _read_cargos_own_line(self, line: str) -> None:
        binary = _BINARY.fullmatch(line)
        if binary:
            self._binary = f"{binary['name']} ({binary['file']})"
            self._file = binary["file"]
        doc_tests = _DOC_TESTS.fullmatch(line)
        if doc_tests:
            self._binary = f"{doc_tests[1]} (doc)"
            self._file = ""
        not_compiled = _NOT_COMPILED.match(line)
        if not_compiled:
            self._runs.append(RunnerRun(_RUNNER, (Test(not_compiled[1], "", "failed"),)))

    def _read_binarys_line(self, line: str, tests: list[Test]) -> None:
        result = _TEST.fullmatch(line)
        if result:
            # A doc test's name holds its line number, which changes with any edit.
            name = re.sub(r" \(line \d+\)", "", result["name"])
            name = f"{self._binary}::{name}".removeprefix("::")
            tests.append(Test(name, self._file, _OUTCOMES[result["word"]]))
        elif line.startswith("test result: "):
            figures = re.findall(r"(\d{1,9}) (passed|failed|ignored)", line)
            unnamed = Counter({_OUTCOMES[word]: int(number) for number, word in figures})
            unnamed -= Counter(test.outcome for test in tests)
            self._runs.append(RunnerRun(_RUNNER, tuple(tests), unnamed))
            self._tests = None

    def _end_unfinished_binary(self) -> None:
        if self._tests is not None:
            self._runs.append(RunnerRun(_RUNNER, tuple(self._tests), finished=False))
            self._tests = None

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        self._end_unfinished_binary()
        return earlier + self._runs
