"""Reports that runners print: go test and cargo test by name, the others by count."""

import re
from collections import Counter
from collections.abc import Collection

import msgspec

from keiyaku.evidence.tests.reports import Outcome, Run, Test

LINE_BYTES = 4096
MOST_LINES = 2_000_000  # Of those that may be a runner's. Past it, the report is unfinished.

COLOUR = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
# One pass of this over a chunk spares nearly all other lines a look from Python.
OF_INTEREST = re.compile(
    rb"\n(?: {0,64}(?:=|--- |Running |Doc-tests |Tests|\d+ (?:pass|fail|pend|skip|err|x|des))"
    rb'|ok  \t|FAIL|OK|Ran |no tests|test |running |error: could|# |\xe2\x84\xb9 |\{"Time")[^\n]*'
)
WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("passed", "passing", "pass", "PASS", "ok"), "passed"),
    **dict.fromkeys(("failed", "failing", "fail", "FAIL", "FAILED", "cancelled"), "failed"),
    **dict.fromkeys(("error", "errors", "failures", "unexpected successes"), "failed"),
    **dict.fromkeys(("skipped", "pending", "todo", "SKIP", "ignored"), "skipped"),
    **dict.fromkeys(("xfailed", "xpassed", "expected failures"), "skipped"),
}
SUMMARIES = {
    "pytest": re.compile(
        r"(?:=+ )?(\d+ (?:passed|failed|skipped|deselected|x|error)[a-z\d, ]*|no tests ran)"
        r" in [\d.]+s(?: \(.*\))?(?: =+)?"
    ),
    "jest": re.compile(r"Tests: +(.*\d+ total)"),
    "vitest": re.compile(r" +Tests  (.*) \(\d+\)"),
    "mocha": re.compile(r"  (\d+ passing) \(\d+\w+\)"),
}


class Listener:
    """Reads a check's output as it comes, and keeps only what runners say of their tests."""

    def __init__(self) -> None:
        self._rest = b""
        self._lines = 0
        self._counts, self._go, self._cargo = _Counts(), _Go(), _Cargo()

    def hear(self, chunk: bytes) -> None:
        whole, _, rest = (self._rest + chunk).rpartition(b"\n")
        self._rest = rest[:LINE_BYTES]
        if self._lines > MOST_LINES:
            return
        for found in OF_INTEREST.findall(b"\n" + COLOUR.sub(b"", whole)):
            line = found[1:LINE_BYTES].decode(errors="replace").rstrip()
            self._lines += 1
            for reader in (self._counts, self._go, self._cargo):
                reader.read(line)

    def runs(self, probed: Collection[str], *, go_was_verbose: bool) -> list[Run]:
        """A runner that a probe has recorded is not taken at its printed word."""
        self.hear(b"\n")
        runs = [Run(name, unnamed=n) for name, n in self._counts.of.items() if name not in probed]
        if self._lines > MOST_LINES:
            runs.append(Run("a test runner", finished=False))
        return runs + self._go.runs(go_was_verbose) + self._cargo.runs()


class _Counts:
    def __init__(self) -> None:
        self.of: dict[str, Counter[Outcome]] = {}
        self._ran: int | None = None  # unittest's total, until its verdict comes.
        self._in_node_summary = False

    def read(self, line: str) -> None:
        for runner, summary in SUMMARIES.items():
            if found := summary.fullmatch(line):
                self._add(runner, re.findall(r"\b(\d{1,9}) (\w+)", found[1]))
        if found := re.fullmatch(r"  (\d{1,9}) (failing|pending)", line):
            if "mocha" in self.of:
                self._add("mocha", [(found[1], found[2])])
        elif found := re.fullmatch(r"(?:#|\u2139) (\w+) (\d{1,9})(\.\d+)?", line):
            if self._in_node_summary:
                self._add("node", [(found[2], found[1])])
            if found[1] in ("suites", "duration_ms"):
                self._in_node_summary = found[1] == "suites"
        elif found := re.fullmatch(r"Ran (\d{1,9}) tests? in [\d.]+s", line):
            self._ran = int(found[1])
            self._add("unittest", [])
        elif self._ran is not None and re.fullmatch(r"(OK|FAILED)( \(.*\))?", line):
            others = [(n, word) for word, n in re.findall(r"(\w[a-z ]*)=(\d{1,9})", line)]
            passed = max(0, self._ran - sum(int(n) for n, _ in others))
            self._add("unittest", [*others, (str(passed), "passed")])
            self._ran = None

    def _add(self, runner: str, figures: list[tuple[str, str]]) -> None:
        counts = self.of.setdefault(runner, Counter())
        for number, word in figures:
            if word in WORDS:
                counts[WORDS[word]] += int(number)


class _GoEvent(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


class _Go:
    """A package's tests come first, and its name last. Only under -json do packages interleave."""

    def __init__(self) -> None:
        self._open: dict[str, dict[str, Outcome | None]] = {}
        self._runs: list[Run] = []
        self._silent: list[str] = []

    def read(self, line: str, stream: str = "") -> None:
        if line.startswith('{"Time"') and not stream:
            try:
                event = msgspec.json.decode(line, type=_GoEvent)
            except msgspec.DecodeError:
                return
            self.read(event.output.rstrip(), event.package or "?")
        elif found := re.fullmatch(r"=== RUN   (\S+)", line):
            self._open.setdefault(stream, {}).setdefault(found[1], None)
        elif found := re.fullmatch(r"( *)--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)", line):
            tests = self._open.setdefault(stream, {})
            # An indented line of a test that never started is something a test has logged.
            if (found[3] in tests or not found[1]) and tests.get(found[3]) != "failed":
                tests[found[3]] = WORDS[found[2]]
        elif found := re.match(r"(ok  |FAIL)\t(\S+)(?:\t[\d(]| \[)", line):
            self._close(found[2], found[1] == "FAIL", self._open.pop(stream, {}), line)

    def _close(
        self, package: str, failed: bool, seen: dict[str, Outcome | None], line: str
    ) -> None:
        tests = [Test(f"{package}::{name}", "", end) for name, end in seen.items() if end]
        if failed and "failed" not in seen.values():
            tests.append(Test(package, "", "failed"))
        elif not seen and "[no tests to run]" not in line:
            self._silent.append(package)
        self._runs.append(Run("go test", tuple(tests), finished=failed or all(seen.values())))

    def runs(self, verbose: bool) -> list[Run]:
        # Asked to name its tests, a package that names none has left before the first.
        outcome: Outcome = "skipped" if verbose else "passed"
        silent = [Run("go test", (Test(package, "", outcome),)) for package in self._silent]
        cut_off = [Run("go test", finished=False) for tests in self._open.values() if tests]
        return self._runs + silent + cut_off


class _Cargo:
    """Each test binary says how many tests it has, names them, and sums them up."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._binary = self._file = ""
        self._tests: list[Test] | None = None

    def read(self, line: str) -> None:
        if found := re.fullmatch(r" +Running (?:unittests )?(\S+) \(.*/(\w+)-[0-9a-f]+\)", line):
            self._binary, self._file = f"{found[2]} ({found[1]})", found[1]
        elif found := re.fullmatch(r" +Doc-tests (\S+)", line):
            self._binary, self._file = f"{found[1]} (doc)", ""
        elif found := re.match(r"error: could not compile `(\S+)` \(.*test\b", line):
            self._runs.append(Run("cargo test", (Test(found[1], "", "failed"),)))
        elif re.fullmatch(r"running \d+ tests?", line):
            self._cut_off()
            self._tests = []
        elif self._tests is None:
            return
        elif found := re.fullmatch(r"test (.+) \.\.\. (ok|FAILED|ignored)(,.*)?", line):
            name = re.sub(r" \(line \d+\)", "", found[1])  # A doc test moves with any edit.
            name = f"{self._binary}::{name}".removeprefix("::")
            self._tests.append(Test(name, self._file, WORDS[found[2]]))
        elif line.startswith("test result: "):
            figures = re.findall(r"(\d{1,9}) (passed|failed|ignored)", line)
            unnamed = Counter({WORDS[word]: int(number) for number, word in figures})
            unnamed -= Counter(test.outcome for test in self._tests)
            self._runs.append(Run("cargo test", tuple(self._tests), unnamed))
            self._tests = None

    def runs(self) -> list[Run]:
        self._cut_off()
        return self._runs

    def _cut_off(self) -> None:
        if self._tests is not None:
            self._runs.append(Run("cargo test", tuple(self._tests), finished=False))
            self._tests = None
