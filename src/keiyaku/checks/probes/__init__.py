"""Learning what a check's test runners ran, however deep in scripts they are started.

The files of `planted/` are copied beside the checkout, and variables lead runners to load them.
Each run leaves a record. Runners that load no probe are known by their output or their JUnit XML.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from keiyaku.checks.probes.files import files_named, files_under
from keiyaku.checks.probes.loaded import loaded_files
from keiyaku.checks.probes.stand_ins import plant_stand_ins
from keiyaku.evidence.runners.collect import ReportCollector
from keiyaku.evidence.runners.protocol import CheckFiles, CheckStart, WrittenFile
from keiyaku.evidence.tests.reports import RunnerReport, Test

PLANTED = Path(__file__).parent / "planted"
# The runners find these files by their places, within the directory that holds the checkout.
PLACES = {
    "pytest_probe.py": "conftest.py",
    "python_startup.py": "probes/python/sitecustomize.py",
}
# These go to `probes/` there, under their own names.
MODULES = (
    "record.py",
    "unittest_probe.py",
    "preload.cjs",
    "record.cjs",
    "loaded.cjs",
    "jest.cjs",
    "mocha.cjs",
    "node.cjs",
    "vitest.cjs",
    "vitest_hooks.cjs",
    "vitest_reporter.cjs",
)


class Probe:
    """Watches one check, whose checkout is `tree` inside the directory `room`.

    A lenient probe has runners run all that they can, and exit with 0. With `only_failures`,
    it overlooks failing tests alone: a runner that fails for another reason still fails.
    """

    def __init__(
        self,
        room: Path,
        tree: Path,
        *,
        lenient: bool,
        only: Sequence[Test] = (),
        only_failures: bool = False,
    ) -> None:
        """With `only`, a runner that can choose tests runs just those. Any other runs them all."""
        self._only = only
        self._room = room.resolve()
        self._tree = tree.resolve()
        self._lenient = lenient
        self._only_failures = only_failures
        self._home = self._room / "probes"
        self._collector = ReportCollector()
        self._old_xml: set[bytes] = set()  # Digests of the files that were there before the check.

    def variables(self, env: Mapping[str, str], xml: Sequence[str] | None = None) -> dict[str, str]:
        """Plant the probes, and return the whole environment to run the check with.

        `xml` names all of the tree's XML files, if the caller knows them.
        """
        self._plant()
        old = files_under(self._tree, ".xml")
        if xml is not None:
            old = files_named(self._tree, xml)
        self._old_xml = {_digest(file) for file in old}

        home = self._home
        variables = dict(env)
        variables.pop("KEIYAKU_IN_RUNNER", None)
        variables.pop("KEIYAKU_IN_HARNESS", None)
        for name, value, separator in self._additions():
            _prepend(variables, name, value, separator)
        if plant_stand_ins(home / "bin", env.get("PATH", "")):
            _prepend(variables, "PATH", str(home / "bin"), os.pathsep)
        start = CheckStart(str(self._tree), home, variables, self._lenient, self._only)
        self._collector.prepare(start)
        return variables

    def read_output(self, chunk: bytes) -> None:
        """Take the next piece of the check's output."""
        self._collector.read_output(chunk)

    def report(self) -> RunnerReport:
        """What the check's runners ran. Call it once the check has ended."""
        files = CheckFiles(
            tree=str(self._tree),
            marks={path.name for path in self._home.glob("*")},
            probe_records=self._records,
            new_xml=self._new_xml,
        )
        report = self._collector.report(files)
        if not report.runners:
            return report
        lists = files_under(self._home / "records", ".loaded")
        configuration = self._collector.configuration_of(report.runners)
        loaded = loaded_files(str(self._tree), lists, report.tests, configuration)
        return replace(report, loaded=loaded)

    def _additions(self) -> list[tuple[str, str, str]]:
        """Each variable that leads to the probes: its name, our part, and its list's separator."""
        preload = json.dumps(str(self._home / "preload.cjs"), ensure_ascii=False)
        return [
            ("KEIYAKU_REPORTS", str(self._home / "reports"), ""),
            ("PYTEST_ADDOPTS", shlex.quote(f"--confcutdir={self._room}"), " "),
            ("PYTHONPATH", str(self._home / "python"), os.pathsep),
            ("NODE_OPTIONS", f"--require {preload}", " "),
        ]

    def _chosen(self) -> list[tuple[str, str]]:
        """The chosen tests as the probes know them: by a whole path, and a name in that file."""
        chosen = []
        for test in self._only:
            place, _, name = test.id.partition("::")
            path = str(self._tree / test.file)
            if not test.file and os.path.lexists(self._room / place):
                path = str(self._room / place)  # A hidden test.
            elif not test.file:
                path = ""
                name = test.id
            chosen.append((path, name))
            # Of tests that share a name, all but the first have had a number added.
            chosen.append((path, re.sub(r" #\d+$", "", name)))
        return list(dict.fromkeys(chosen))

    def _plant(self) -> None:
        for directory in ("python", "bin", "records", "reports"):
            (self._home / directory).mkdir(parents=True, exist_ok=True)
        for source, place in PLACES.items():
            shutil.copyfile(PLANTED / source, self._room / place)
        for name in MODULES:
            shutil.copyfile(PLANTED / name, self._home / name)
        check = {
            "tree": str(self._tree),
            "lenient": self._lenient,
            "only_failures": self._only_failures,
            "chosen": self._chosen(),
            "variables": self._additions(),
        }
        (self._home / "check.json").write_text(json.dumps(check), encoding="utf-8")
        if self._lenient:
            (self._home / "lenient").touch()
        if self._only_failures:
            (self._home / "only-failures").touch()

    def _records(self) -> Iterator[WrittenFile]:
        return files_under(self._home / "records", ".json")

    def _new_xml(self) -> Iterator[WrittenFile]:
        for directory in (self._home / "reports", self._tree):
            for file in files_under(directory, ".xml"):
                if _digest(file) not in self._old_xml:
                    yield file


def _prepend(variables: dict[str, str], name: str, value: str, separator: str) -> None:
    if separator and variables.get(name):
        value += separator + variables[name]
    variables[name] = value


def _digest(file: WrittenFile) -> bytes:
    return hashlib.sha256(file.data).digest()
