"""The Test Anything Protocol: what Perl's harness saves for each file, and what a check prints."""

import re
from collections.abc import Sequence
from typing import ClassVar

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.names import join_id
from keiyaku.evidence.runners.protocol import CheckFiles, CheckStart, Runner
from keiyaku.evidence.runners.stand_in import with_hidden_failure
from keiyaku.evidence.runners.tap_streams import TapParser, TapStream
from keiyaku.evidence.tests.reports import RunnerRun, Test
from keiyaku.system.patterns import lazy_pattern

# In the harness's summary, a file whose tests all passed and which then ended badly.
_BAD_EXIT = lazy_pattern(r"(\S+) +\(Wstat: [1-9].* Failed: 0\)")
_BATS_TEST = lazy_pattern(r"""(?m)^\s*@test\s+(["']?)(.*?)\1\s+\{""")


class TapReader(Runner):
    runner = "TAP"
    configuration = (".proverc",)
    line_starts: ClassVar[Sequence[bytes]] = (
        rb"(?:not )?ok\b",
        rb"1\.\.\d",
        rb"TAP version ",
        rb"Bail out!",
        rb"# suites ",
        rb"\S++ ++\(Wstat: ",
    )

    def __init__(self) -> None:
        self._printed = TapParser()
        self._bad_exits: list[str] = []
        self._saved: Directory | None = None

    def prepare(self, start: CheckStart) -> None:
        self._saved = Directory(f"{start.home}/tap{start.tree}")
        # This also reaches a harness that `make test` starts, which no script stands before.
        start.variables["PERL_TEST_HARNESS_DUMP_TAP"] = self._saved.root

    def read_line(self, line: str) -> None:
        self._printed.read_line(line)
        bad_exit = _BAD_EXIT.fullmatch(line)
        if bad_exit:
            self._bad_exits.append(bad_exit[1])

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        tree = Directory(files.tree)
        saved = self._saved_streams()
        runs = [self._files_run(path, stream, tree) for path, stream in saved.items()]
        for path in self._bad_exits:
            failure = Test(f"the exit status of {path}", tree.find(path), "failed")
            runs.append(RunnerRun(self.runner, (failure,)))

        printed = [stream for stream in self._printed.streams() if not stream.is_nodes]
        if printed:
            known = [test for run in earlier for test in run.tests]
            repeats = [stream.results for stream in saved.values()]
            printed = [stream for stream in printed if stream.results not in repeats]
            printed = [stream for stream in printed if not _repeats_a_runner(stream, known)]
        if printed:
            runs.append(self._printed_run(printed, tree))
        return earlier + with_hidden_failure(runs, self.runner, "tap", files)

    def _saved_streams(self) -> dict[str, TapStream]:
        if self._saved is None:
            return {}
        streams = {}
        for path in self._saved.paths:
            parser = TapParser()
            parser.read_line("TAP version 12")  # All of the file is known to be TAP.
            for line in (self._saved.read(path) or "").split("\n"):
                if not line.startswith("TAP version"):
                    parser.read_line(line.rstrip())
            streams[path] = parser.streams()[0]
        return streams

    def _files_run(self, path: str, stream: TapStream, tree: Directory) -> RunnerRun:
        file = tree.find(path)
        tests = [Test(join_id(path, name), file, outcome) for name, outcome in stream.results]
        if not stream.finished:  # The harness fails such a file.
            tests.append(Test(f"the plan of {path}", file, "failed"))
        elif not tests:
            tests.append(Test(path, file, "skipped"))
        return RunnerRun(self.runner, tuple(tests))

    def _printed_run(self, streams: list[TapStream], tree: Directory) -> RunnerRun:
        """They make one run, so that tests of the same name in different streams all count."""
        bats_files = _bats_files(tree)
        tests = []
        for stream in streams:
            for name, outcome in stream.results:
                files = bats_files.get(name, [""])
                file = files[0]
                files.append(files.pop(0))  # Bats runs a directory's files in order.
                tests.append(Test(join_id(file or "TAP", name), file, outcome))
        finished = all(stream.finished for stream in streams)
        return RunnerRun(self.runner, tuple(tests), finished=finished)


def _bats_files(tree: Directory) -> dict[str, list[str]]:
    """The files that have a test of each name."""
    found: dict[str, list[str]] = {}
    for path in tree.paths:
        if path.endswith(".bats"):
            for _, name in _BATS_TEST.findall(tree.read(path) or ""):
                found.setdefault(re.sub(r"\\(.)", r"\1", name), []).append(path)
    return found


def _repeats_a_runner(stream: TapStream, known: list[Test]) -> bool:
    """Mocha, Vitest and others can print TAP. Each joins the parts of a name in its own way."""
    # A likeness of names must not hide a failure.
    failed = _words([name for name, outcome in stream.results if outcome == "failed"])
    if not failed <= _words([test.id for test in known if test.outcome == "failed"]):
        return False
    words = _words([name for name, _ in stream.results])
    return stream.finished and bool(words) and words <= _words([test.id for test in known])


def _words(names: list[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(names)))
