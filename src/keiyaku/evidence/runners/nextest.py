"""`cargo nextest run`: the JUnit XML that `planted/cargo.sh` asks for, and what it prints.

The XML leaves out the skipped tests, so only print names those. Its JSON report is experimental.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from keiyaku.evidence.runners.asked_reports import cases_by_report
from keiyaku.evidence.runners.cargo import CargoReader
from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.junit import case_outcome
from keiyaku.evidence.runners.protocol import INDENT, CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.rust_sources import RustSources
from keiyaku.evidence.runners.stand_in import with_hidden_failure
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test
from keiyaku.system.patterns import lazy_pattern

_START = lazy_pattern(r" +Starting \d+ tests? across \d+ binar")
_RESULT = lazy_pattern(
    r" *(?:TRY \d+ )?(?P<word>[A-Z][A-Z\d +-]*) \[[ \d.s]+\] (?:\([^)]*\) )?"
    r" *(?P<binary>\S+) +(?P<name>\S.*)"
)
_SUMMARY = lazy_pattern(
    r" +Summary \[.*\] (?P<some>\d+/)?(?P<run>\d{1,9}) tests? run: (?P<rest>.*)"
)
_NOT_RESULTS = ("START", "RETRY", "SLOW", "DELAY", "TERMINATING", "TRMNTG", "SETUP")
_PASSES = ("PASS", "LEAK", "TIMEOUT-PASS", "TMPASS")
_CHOSEN = lazy_pattern(r"[\w:/-]+ ([\w:]+)")


class _NextestRun(Struct):
    results: dict[tuple[str, str], Outcome] = {}  # By binary and name. The last try counts.
    counts: Counter[Outcome] | None = None  # None until it has summed up.
    cancelled: bool = False

    @property
    def ran(self) -> dict[tuple[str, str], Outcome]:
        return {test: outcome for test, outcome in self.results.items() if outcome != "skipped"}


class NextestReader(Runner):
    runner = "nextest"
    line_starts: ClassVar[Sequence[bytes]] = (
        INDENT + rb"(?:Starting \d|Summary \[|[A-Z][A-Z\d +-]{2,20}+\[)",
    )

    def __init__(self) -> None:
        self._runs: list[_NextestRun] = []
        self._reports: Directory | None = None

    def prepare(self, start: CheckStart) -> None:
        self._reports = Directory(str(start.home / "nextest"))
        filters = []
        for test in start.only:
            chosen = _CHOSEN.fullmatch(test.id)
            if not chosen or not test.file.endswith(".rs"):
                return
            filters.append(f"test(={chosen[1]})")
        if filters:
            (start.home / "only-nextest").write_text(" | ".join(filters), "utf-8")

    def read_line(self, line: str) -> None:
        if _START.match(line):
            self._runs.append(_NextestRun())
        if not self._runs or self._runs[-1].counts is not None:
            return
        run = self._runs[-1]
        result = _RESULT.fullmatch(line)
        if result and not result["word"].startswith(_NOT_RESULTS):
            run.results[result["binary"], result["name"]] = _outcome(result["word"])
        summary = _SUMMARY.fullmatch(line)
        if summary:
            figures = re.findall(r"(\d{1,9}) (passed|skipped)", summary["rest"])
            run.counts = Counter({word: int(number) for number, word in figures})
            run.counts["failed"] = int(summary["run"]) - run.counts["passed"]
            run.cancelled = bool(summary["some"]) and not run.counts["failed"]

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        sources = RustSources(Directory(files.tree))
        roots: dict[str, str] = {}
        runs = []
        for run in self._reported_or_printed():
            tests = []
            for (binary, name), outcome in run.results.items():
                if binary not in roots:
                    roots[binary] = _root(binary, sources)
                file = sources.file_of(roots[binary], name)
                tests.append(Test(f"{binary} {name}", file, outcome))
            unnamed = (run.counts or Counter()) - Counter(run.results.values())
            finished = run.counts is not None and not run.cancelled
            runs.append(RunnerRun(self.runner, tuple(tests), unnamed, finished))
        # Tests that do not compile are among the earlier runs, as cargo's reader has seen them.
        not_compiled = [run for run in earlier if run.runner == CargoReader.runner]
        checked = with_hidden_failure(not_compiled + runs, self.runner, "nextest", files)
        return earlier + checked[len(not_compiled) :]

    def _reported_or_printed(self) -> list[_NextestRun]:
        printed = list(self._runs)
        reported = []
        for cases in cases_by_report(self._reports):
            run = _NextestRun(counts=Counter())
            for case in cases:
                binary = case.get("classname", "")
                if not binary.startswith("@"):  # A setup script is no test.
                    run.results[binary, case.get("name", "")] = case_outcome(case)
            twins = [each for each in printed if each.ran.keys() == run.ran.keys()]
            same = [each for each in twins if each.ran == run.ran]
            if twins:
                twin = (same or twins)[0]
                printed.remove(twin)
                run = _NextestRun(twin.results | run.results, twin.counts, twin.cancelled)
            reported.append(run)
        return reported + printed


def _outcome(word: str) -> Outcome:
    if word in _PASSES:
        return "passed"
    if word == "SKIP":
        return "skipped"
    return "failed"


def _root(binary: str, sources: RustSources) -> str:
    """A binary is `package` for a library, `package::name` for a test, or `package::kind/name`."""
    package, _, target = binary.partition("::")
    if not target:
        return sources.root_of_target(package, "lib", "")
    kind, _, name = target.rpartition("/")
    return sources.root_of_target(package, kind or "test", name)
