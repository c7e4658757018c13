"""The records that Keiyaku's own probes write from inside a runner. See `checks/probes/`."""

import os
from typing import Literal

import msgspec
from msgspec import Struct

from keiyaku.evidence.runners.names import join_id, path_within
from keiyaku.evidence.runners.protocol import UNKNOWN_RUNNER, CheckFiles, Runner, WrittenFile
from keiyaku.evidence.tests.reports import Outcome, RunnerRun, Test


class ProbeRecord(Struct, frozen=True):
    """What a probe writes as its runner starts, and again as it ends."""

    runner: str
    started: float = 0
    state: Literal["started", "finished", "stopped"] = "started"
    tests: tuple[tuple[str, str, Outcome], ...] = ()  # Path of the file, name in it, outcome.


class ProbeRecordReader(Runner):
    runner = UNKNOWN_RUNNER  # Each record names its own.

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        return earlier + [_recorded_run(file, files.tree) for file in files.probe_records()]


def _recorded_run(written: WrittenFile, tree: str) -> RunnerRun:
    try:
        record = msgspec.json.decode(written.data.decode(errors="replace"), type=ProbeRecord)
    except msgspec.DecodeError:
        record = ProbeRecord(UNKNOWN_RUNNER)
    tests = []
    for path, name, outcome in record.tests:
        file = path_within(tree, path)
        # Hidden tests lie beside the checkout, and are named from the directory above it.
        place = file or path_within(os.path.dirname(tree), path) or os.path.basename(path)
        tests.append(Test(join_id(place, name), file, outcome))
    return RunnerRun(
        record.runner,
        tuple(tests),
        finished=record.state == "finished",
        started=record.started,
        ended=written.modified,
    )
