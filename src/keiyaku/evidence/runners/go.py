"""`go test`: the JSON reports that `planted/go.sh` keeps, or else what Go prints.

In print, a package's tests come first and its name last. In JSON, packages interleave.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

import msgspec

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.go_sources import GoSources
from keiyaku.evidence.runners.protocol import CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.stand_in import with_hidden_failure
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test, build_failure
from keiyaku.system.patterns import lazy_pattern

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_TEST_START = lazy_pattern(r"=== RUN   (\S+)")
# What a test has printed without a newline comes before its result, on the same line.
_TEST_END = lazy_pattern(r"--- (?P<word>PASS|FAIL|SKIP): (?P<name>\S+) \([\d.]+s\)$")
_PACKAGE_END = lazy_pattern(r"(?P<word>ok  |FAIL)\t(?P<name>\S+)(?:\t[\d(]| \[)")
_COMPILER_ERROR = lazy_pattern(r"(?m)^(?:vet: )?(?:\S*/)?([^/\s]+_test\.go):\d+:\d+: ")
_CHOSEN = lazy_pattern(r"\S+::(\w+)(/.*)?")


class _Event(msgspec.Struct, rename="pascal"):
    action: str = ""
    package: str = ""
    test: str = ""
    output: str = ""
    import_path: str = ""  # Of what was being built.


class _Package(msgspec.Struct):
    """One run of one package's tests."""

    name: str = ""
    verbose: bool = False  # Whether Go was sure to name each test that it ran.
    outcomes: dict[str, Outcome | None] = {}  # None for a test that has not ended.
    result: Outcome | None = None
    has_no_tests: bool = False
    broken_files: list[str] = []  # The names of the test files that the compiler refused.

    def end_test(self, name: str, outcome: Outcome) -> None:
        if self.outcomes.get(name) != "failed":  # With -count, a test runs several times.
            self.outcomes[name] = outcome


class _JsonReport:
    def __init__(self) -> None:
        self.packages: list[_Package] = []
        self._running: dict[str, _Package] = {}

    def read_line(self, line: str) -> None:
        try:
            event = msgspec.json.decode(line, type=_Event)
        except msgspec.DecodeError:
            return
        if event.import_path:
            built = re.fullmatch(r"\S+ \[(\S+)\.test\]", event.import_path)
            if built:
                self._package(built[1]).broken_files += _COMPILER_ERROR.findall(event.output)
            return
        if not event.package:
            return
        package = self._package(event.package)
        outcome = _OUTCOMES.get(event.action)
        end = _TEST_END.search(event.output)
        if end and end["name"] == event.test and end.start():
            # Under -v, Go itself misses a result that follows output with no newline.
            package.end_test(event.test, _OUTCOMES[end["word"].lower()])
        elif event.test and outcome:
            package.end_test(event.test, outcome)
        elif event.action == "run" and not event.test.startswith("Benchmark"):
            package.outcomes.setdefault(event.test, None)  # A benchmark that passes never ends.
        elif outcome:
            self._running.pop(event.package).result = outcome
        elif "no tests to run" in event.output or event.output.startswith(("?   \t", "\t")):
            # With -cover, the line of a package that has no test files starts with a tab.
            package.has_no_tests = True
        elif re.match(r"(Benchmark|Test)\w*\s", event.output):
            package.has_no_tests = True  # It was asked for benchmarks, or for a list of names.

    def _package(self, name: str) -> _Package:
        if name not in self._running:
            self._running[name] = _Package(name, verbose=True)
            self.packages.append(self._running[name])
        return self._running[name]


class GoReader(Runner):
    runner = "go test"
    line_starts: ClassVar[Sequence[bytes]] = (
        rb"=== RUN",
        rb"(?:[^\n-]*+-){1,20}?-- [PFS]",
        rb"ok  \t",
        rb"FAIL",
        rb"PASS",
        rb'\{"Time"',
    )

    def __init__(self) -> None:
        self._reports: Directory | None = None
        self._printed_json = _JsonReport()
        self._printed: list[_Package] = []
        self._printing = _Package()

    def prepare(self, start: CheckStart) -> None:
        self._reports = Directory(str(start.home / "go"))
        functions = set()
        for test in start.only:
            chosen = _CHOSEN.fullmatch(test.id)
            if not chosen or not test.file.endswith("_test.go"):
                return
            functions.add(chosen[1])  # A subtest may rely on those before it, so they all run.
        if functions:
            (start.home / "only-go").write_text(f"^({'|'.join(sorted(functions))})$", "utf-8")

    def read_line(self, line: str) -> None:
        if line.startswith('{"Time"'):
            self._printed_json.read_line(line)
            return
        package = self._printing
        start = _TEST_START.fullmatch(line)
        if start:
            package.outcomes.setdefault(start[1], None)
        end = _TEST_END.search(line)
        # Further into a line, the result of a test that never started is only something logged.
        if end and (end.start() == 0 or end["name"] in package.outcomes):
            package.end_test(end["name"], _OUTCOMES[end["word"].lower()])
        if line in ("PASS", "FAIL") and package.outcomes:
            package.result = _OUTCOMES[line.lower()]
        summary = _PACKAGE_END.match(line)
        if summary:
            package.name = summary["name"]
            package.result = "passed"
            if summary["word"] == "FAIL":
                package.result = "failed"
            package.has_no_tests = "[no tests to run]" in line
            self._printed.append(package)
            self._printing = _Package()

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        packages = self._recorded()
        # The script also prints what it records. Any other failure must not be lost.
        recorded = {(package.name, package.result) for package in packages}
        for package in self._printed + self._printed_json.packages:
            if (package.name, package.result) not in recorded:
                packages.append(package)
        if self._printing.outcomes:
            packages.append(self._binarys_run())
        sources = GoSources(Directory(files.tree))
        runs = [self._run(package, sources) for package in packages if package.result != "skipped"]
        return earlier + with_hidden_failure(runs, self.runner, "go", files)

    def _binarys_run(self) -> _Package:
        """A test binary that is started by itself prints its verdict, but no package's name."""
        package = self._printing
        if "failed" in package.outcomes.values():
            package.result = "failed"
        if not package.result:
            return _Package()
        package.name = "command-line-arguments"
        return package

    def _recorded(self) -> list[_Package]:
        if self._reports is None:
            return []
        packages = []
        for path in self._reports.paths:
            report = _JsonReport()
            for line in (self._reports.read(path) or "").split("\n"):
                report.read_line(line)
            packages += report.packages
        return packages

    def _run(self, package: _Package, sources: GoSources) -> RunnerRun:
        failed = package.result == "failed"
        tests = []
        for name, outcome in package.outcomes.items():
            file = sources.file_of(package.name, name)
            if outcome:
                tests.append(Test(f"{package.name}::{name}", file, outcome))
            elif failed:  # It was running when the package crashed or ran out of time.
                tests.append(Test(f"{package.name}::{name}", file, "failed"))
        for name in sorted(set(package.broken_files)):
            file = sources.file_in(package.name, name)
            if failed and file:
                tests.append(build_failure(file))
        if failed and not any(test.outcome == "failed" for test in tests):
            tests.append(Test(package.name, "", "failed"))
        elif package.result == "passed" and not package.outcomes and not package.has_no_tests:
            if package.verbose:  # It left before its first test.
                tests.append(Test(package.name, "", "skipped"))
            else:
                tests.append(Test(package.name, "", "passed"))
        ended = package.result is not None and None not in package.outcomes.values()
        return RunnerRun(self.runner, tuple(tests), finished=failed or ended)
