"""Learning what a check's test runners ran, however deep in scripts they are started.

The files of `planted/` are copied beside the checkout, and variables lead runners to load them.
Each run leaves a record. Runners that load no probe are known by their output or their JUnit XML.
"""

import hashlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from keiyaku.checks.probes.files import Written, files_under
from keiyaku.evidence.runners.files import junit_run, read_record, recorded_run, with_junit
from keiyaku.evidence.runners.stdout import Listener
from keiyaku.evidence.tests.reports import Report, Run, combine

PLANTED = Path(__file__).parent / "planted"
PLACES = {
    "pytest_probe.py": "conftest.py",
    "unittest_probe.py": "probes/python/sitecustomize.py",
    "record.py": "probes/record.py",
    "preload.cjs": "probes/preload.cjs",
    "vitest.cjs": "probes/vitest.cjs",
}


class Probe:
    """A lenient probe has runners run all that they can, and exit with 0."""

    def __init__(self, room: Path, tree: Path, *, lenient: bool) -> None:
        self._room, self._tree, self._lenient = room.resolve(), tree.resolve(), lenient
        self._home = self._room / "probes"
        self._listener = Listener()
        self._old_xml: set[bytes] = set()

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Plant the probes, and return the whole environment to run the check with."""
        home = self._home
        for directory in ("python", "bin", "records", "reports"):
            (home / directory).mkdir(parents=True, exist_ok=True)
        for source, place in PLACES.items():
            shutil.copyfile(PLANTED / source, self._room / place)
        if self._lenient:
            (home / "lenient").touch()
        self._old_xml = {_digest(file) for file in files_under(self._tree, ".xml")}

        def before(name: str, value: str, separator: str) -> dict[str, str]:
            return {name: separator.join(filter(None, (value, env.get(name))))}

        preload = json.dumps(str(home / "preload.cjs"), ensure_ascii=False)
        added = {
            "KEIYAKU_REPORTS": str(home / "reports"),
            **before("PYTEST_ADDOPTS", shlex.quote(f"--confcutdir={self._room}"), " "),
            **before("PYTHONPATH", str(home / "python"), os.pathsep),
            **before("NODE_OPTIONS", f"--require {preload}", " "),
        }
        if shutil.which("go", path=env.get("PATH", "")):
            shutil.copyfile(PLANTED / "go.sh", home / "bin/go")
            (home / "bin/go").chmod(0o755)
            added |= before("PATH", str(home / "bin"), os.pathsep)
        return {name: env[name] for name in env if name != "KEIYAKU_IN_RUNNER"} | added

    def hear(self, chunk: bytes) -> None:
        self._listener.hear(chunk)

    def report(self) -> Report:
        runs, spans = [], []
        for file in files_under(self._home / "records", ".json"):
            record = read_record(file.data)
            runs.append(recorded_run(record, str(self._tree)))
            spans.append((record.started, file.modified))
        # What a runner printed when a test started it is no report of the check's.
        nested = {mark.name.removeprefix("nested-") for mark in self._home.glob("nested-*")}
        runs += self._listener.runs(
            nested | {run.runner for run in runs},
            go_was_verbose=os.path.lexists(self._home / "go-verbose"),
        )
        return combine(with_junit(runs, list(self._junit(spans))))

    def _junit(self, spans: list[tuple[float, float]]) -> Iterator[Run]:
        for directory in (self._home / "reports", self._tree):
            for file in files_under(directory, ".xml"):
                # What a recorded run wrote is its own report, or the work of one of its tests.
                if any(start < file.modified < end for start, end in spans):
                    continue
                is_new = _digest(file) not in self._old_xml
                if is_new and (run := junit_run(file.data, str(self._tree))):
                    yield run


def _digest(file: Written) -> bytes:
    return hashlib.sha256(file.data).digest()
