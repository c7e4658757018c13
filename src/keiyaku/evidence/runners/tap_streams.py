"""Finding streams of the Test Anything Protocol among other output.

Any program may print `ok`. Such lines are tests only together with a plan or a version line.
"""

import re

from msgspec import Struct

from keiyaku.evidence.tests.reports import Outcome
from keiyaku.system.patterns import lazy_pattern

_VERSION = lazy_pattern(r"TAP version \d+")
_PLAN = lazy_pattern(r"1\.\.(\d{1,9})\s*(#.*)?")
_TEST = lazy_pattern(r"(?P<not>not )?ok(?: (?P<number>\d{1,9}))?(?: (?! *\t)(?P<rest>.*))?")
_DIRECTIVE = lazy_pattern(r"(?i)(?:^|(?<=\s))#\s*(?P<word>skip\S*|todo\b|time=|timeout after).*")
_NODES_SUMMARY = lazy_pattern(r"# suites \d+")


class TapStream(Struct):
    results: list[tuple[str, Outcome]] = []
    plan: int | None = None
    has_version: bool = False
    is_numbered: bool = False
    bailed_out: bool = False
    is_nodes: bool = False  # Node's own runner printed it, and has a reader of its own.

    @property
    def is_surely_tap(self) -> bool:
        if self.has_version or self.plan == 0:
            return True
        if self.plan:
            return bool(self.results) or self.bailed_out
        return self.bailed_out and self.is_numbered

    @property
    def finished(self) -> bool:
        return not self.bailed_out and self.plan == len(self.results)


class TapParser:
    def __init__(self) -> None:
        self._streams = [TapStream()]

    def streams(self) -> list[TapStream]:
        """Those that are sure to be TAP."""
        found = []
        previous = TapStream()
        for stream in self._streams:
            if stream.is_surely_tap:
                found.append(stream)
            elif stream.plan and previous.is_numbered and previous.plan is None:
                found.append(previous)  # The plan came after these tests, and does not fit them.
            previous = stream
        return found

    def read_line(self, line: str) -> None:
        plan = _PLAN.fullmatch(line)
        test = _TEST.fullmatch(line)
        if plan:
            self._read_plan(int(plan[1]))
        elif test:
            self._read_test(test)
        elif _VERSION.fullmatch(line):
            self._start_stream().has_version = True
        elif line.startswith("Bail out!"):
            self._streams[-1].bailed_out = True
        elif _NODES_SUMMARY.fullmatch(line):
            self._streams[-1].is_nodes = True

    def _start_stream(self) -> TapStream:
        self._streams.append(TapStream())
        return self._streams[-1]

    def _read_plan(self, count: int) -> None:
        stream = self._streams[-1]
        fits = stream.is_numbered and len(stream.results) == count
        if stream.plan is not None or not (stream.has_version or fits):
            stream = self._start_stream()
        stream.plan = count

    def _read_test(self, test: re.Match[str]) -> None:
        stream = self._streams[-1]
        number = test["number"]
        if number is None:
            if stream.is_numbered or stream.finished:
                return
        elif int(number) == 1 and self._has_had_its_first_test(stream):
            stream = self._start_stream()
        elif int(number) == 1:
            stream.results.clear()  # Any that came before it were ordinary output.
        elif stream.finished and int(number) != len(stream.results) + 1:
            return
        if number:
            stream.is_numbered = True
        stream.results.append(_result(test))

    def _has_had_its_first_test(self, stream: TapStream) -> bool:
        return stream.is_numbered or stream.plan == 0


def _result(test: re.Match[str]) -> tuple[str, Outcome]:
    name = test["rest"] or ""
    word = ""
    directive = _DIRECTIVE.search(name)
    if directive:
        name = name[: directive.start()]
        word = directive["word"].lower()
    name = re.sub(r"( #)? in \d+ ?ms$", "", name.strip().removeprefix("- "))  # Bats adds the time.
    if word == "todo":
        return name, "skipped"
    if test["not"]:
        return name, "failed"
    if word.startswith("skip"):
        return name, "skipped"
    return name, "passed"
