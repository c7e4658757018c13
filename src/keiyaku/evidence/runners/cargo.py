"""What `cargo test` prints. Each test binary counts its tests, names them, and sums up.

Stable Rust has no machine-readable report.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.protocol import INDENT, CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.rust_sources import RustSources
from keiyaku.evidence.runners.stand_in import with_hidden_failure
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test, build_failure
from keiyaku.system.patterns import lazy_pattern

_OUTCOMES: dict[str, Outcome] = {
    "ok": "passed",
    "passed": "passed",
    "FAILED": "failed",
    "failed": "failed",
    "ignored": "skipped",
}
_BINARY = lazy_pattern(r" +Running (?:unittests )?(?P<file>.+) \(.*/(?P<name>\w+-[0-9a-f]+)\)")
_VERBOSE_BINARY = lazy_pattern(r" +Running `(?:\w+=\S* )*[^=`]*?/(?P<name>\w+-[0-9a-f]{16})[ `']")
_DOC_TESTS = lazy_pattern(r" +Doc-tests (\S+)")
_ERROR_PLACE = lazy_pattern(r" *--> (.+):\d+:\d+")
_NOT_COMPILED = lazy_pattern(r"error: could not compile `(\S+)`( \(.*test\b)?")
_TARGET_FAILED = lazy_pattern(r"error: test failed, to rerun pass `(.+)`")
_START = lazy_pattern(r"running \d+ tests?")
_TEST = lazy_pattern(r"test (?P<name>.+?)(?: - should panic)? \.\.\.(?: (?P<rest>.*))?")
_CHOSEN = lazy_pattern(r"\w+ \(.+\.rs\)::([\w:#]+)")


class _Binary(Struct):
    """One run of a test binary, or of a crate's doc tests."""

    name: str = ""  # With its hash. For doc tests, the crate's name.
    printed_root: str = ""
    is_doc: bool = False
    results: list[tuple[str, Outcome]] = []
    unclear: list[str] = []  # Tests whose own output came in place of their result.
    counts: Counter[Outcome] | None = None  # None until it has summed up.


class CargoReader(Runner):
    runner = "cargo test"
    line_starts: ClassVar[Sequence[bytes]] = (
        INDENT + rb"(?:Running |Doc-tests |--> )",
        rb"test ",
        rb"running ",
        rb"error[:\[]",
        rb"warning: ",
    )

    def __init__(self) -> None:
        self._binaries: list[_Binary] = []
        self._announced = _Binary()
        self._running: _Binary | None = None
        self._in_error = False
        self._error_places: list[str] = []
        self._not_compiled: dict[str, set[str]] = {}  # The files with errors, by package.
        self._failed_targets: list[str] = []  # Those whose failure no test of theirs explains.

    def prepare(self, start: CheckStart) -> None:
        names = []
        for test in start.only:
            chosen = _CHOSEN.fullmatch(test.id)
            if not chosen:
                return
            names.append(f"{chosen[1]}\n")
        if names:
            (start.home / "only-cargo").write_text("".join(names), "utf-8")

    def read_line(self, line: str) -> None:
        self._read_announcement(line)
        self._read_targets_failure(line)
        if _START.fullmatch(line):
            announced = self._announced
            self._running = _Binary(announced.name, announced.printed_root, announced.is_doc)
            self._binaries.append(self._running)
        elif self._running:
            self._read_binarys_line(line, self._running)
        else:
            self._read_compilers_line(line)

    def _read_announcement(self, line: str) -> None:
        binary = _BINARY.fullmatch(line)
        verbose = _VERBOSE_BINARY.match(line)
        doc_tests = _DOC_TESTS.fullmatch(line)
        if binary:
            self._announced = _Binary(binary["name"], binary["file"])
        elif verbose:
            self._announced = _Binary(verbose["name"])
        elif doc_tests:
            self._announced = _Binary(doc_tests[1], is_doc=True)

    def _read_targets_failure(self, line: str) -> None:
        """A target without a harness names no tests, and any other may fail after its last one."""
        target = _TARGET_FAILED.fullmatch(line)
        if not target:
            return
        if self._binaries and self._binaries[-1].name == self._announced.name:
            counts = self._binaries[-1].counts
            if counts is None or counts["failed"]:
                return
        self._failed_targets.append(target[1])

    def _read_compilers_line(self, line: str) -> None:
        place = _ERROR_PLACE.fullmatch(line)
        if place and self._in_error:
            self._error_places.append(place[1])
        self._in_error = line.startswith("error")
        not_compiled = _NOT_COMPILED.match(line)
        if not_compiled:
            if not_compiled[2]:
                self._not_compiled.setdefault(not_compiled[1], set()).update(self._error_places)
            self._error_places = []

    def _read_binarys_line(self, line: str, binary: _Binary) -> None:
        result = _TEST.fullmatch(line)
        if line.startswith("test result: "):
            figures = re.findall(r"(\d{1,9}) (passed|failed|ignored)", line)
            binary.counts = Counter({_OUTCOMES[word]: int(number) for number, word in figures})
            self._running = None
        elif result:
            word = (result["rest"] or "").partition(",")[0]
            if word in ("ok", "FAILED", "ignored"):
                binary.results.append((result["name"], _OUTCOMES[word]))
            else:
                binary.unclear.append(result["name"])

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        tree = Directory(files.tree)
        sources = RustSources(tree)
        runs = [self._run(binary, tree, sources) for binary in self._binaries]
        for package, places in self._not_compiled.items():
            broken = {sources.file_of_error(package, place) for place in places} - {""}
            tests = tuple(build_failure(file) for file in sorted(broken))
            runs.append(RunnerRun(self.runner, tests or (Test(package, "", "failed"),)))
        for target in self._failed_targets:
            runs.append(RunnerRun(self.runner, (Test(f"cargo test {target}", "", "failed"),)))
        return earlier + with_hidden_failure(runs, self.runner, "cargo", files)

    def _run(self, binary: _Binary, tree: Directory, sources: RustSources) -> RunnerRun:
        results = binary.results
        unnamed = (binary.counts or Counter()) - Counter(outcome for _, outcome in results)
        if list(unnamed.values()) == [len(binary.unclear)]:  # They all had the same outcome.
            outcome, _ = unnamed.popitem()
            results = results + [(name, outcome) for name in binary.unclear]

        tests = []
        if binary.is_doc:
            for name, outcome in sorted(results, key=_line_number):
                # A doc test's name holds its line number, which changes with any edit.
                stable = re.sub(r" \(line \d+\)", "", name)
                file = tree.find(name.partition(" - ")[0])
                tests.append(Test(f"{binary.name} (doc)::{stable}", file, outcome))
        elif binary.name:
            root = sources.root_of_binary(binary.name, binary.printed_root)
            label = f"{binary.name.rpartition('-')[0]} ({root})"
            for name, outcome in results:
                tests.append(Test(f"{label}::{name}", sources.file_of(root, name), outcome))
        else:
            tests = [Test(name, "", outcome) for name, outcome in results]
        return RunnerRun(self.runner, tuple(tests), unnamed, finished=binary.counts is not None)


def _line_number(result: tuple[str, Outcome]) -> int:
    """Doc tests of one item are numbered, so their order must not depend on which ends first."""
    line = re.search(r"\(line (\d{1,9})\)", result[0])
    if line:
        return int(line[1])
    return 0
