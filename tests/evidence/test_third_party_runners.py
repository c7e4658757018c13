"""A runner that another package offers."""

import sys

import pytest

from keiyaku.checks.probes import Probe
from keiyaku.evidence.runners.thresholds import lowered
from keiyaku.system import entry_points

PLUGIN = """
from keiyaku.evidence.runners.protocol import Runner
from keiyaku.evidence.tests.reports import RunnerRun, Test

class Tick(Runner):
    runner = "tick"
    line_starts = (b"tick ",)
    configuration = ("tick.*",)
    def __init__(self): self.tests = []
    def prepare(self, start): start.variables["TICK"] = "verbose"
    def read_line(self, line):
        if line.startswith("tick "): self.tests.append(Test(line[5:], "", "passed"))
    def add_runs(self, earlier, files): return [*earlier, RunnerRun("tick", tuple(self.tests))]
    @classmethod
    def thresholds(cls, path, text): return {"least": int(text)}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(source):
        (tmp_path / "tick_runner.py").write_text(source)
        info = tmp_path / "tick-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: tick\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[keiyaku.runners]\ntick = tick_runner:Tick\n")
        monkeypatch.syspath_prepend(tmp_path)
        entry_points._declarations.cache_clear()

    yield write
    sys.modules.pop("tick_runner", None)
    entry_points._declarations.cache_clear()


def watch(room):
    (room / "tree").mkdir()
    (room / "tree/tick.conf").touch()
    probe = Probe(room, room / "tree", lenient=False)
    variables = probe.variables({})
    probe.read_output(b"tick one\n1 failed in 0.1s\n")
    return variables, probe.report()


def test_it_reports_tests_and_names_its_configuration_and_thresholds(install, tmp_path):
    install(PLUGIN)
    variables, report = watch(tmp_path)
    assert variables["TICK"] == "verbose"
    assert [test.id for test in report.tests] == ["one"]
    assert (report.loaded, report.unfinished) == (("tick.conf",), ())
    assert lowered("tick.conf", "9", "8") == ["least went from 9 to 8"]
    assert "plugin tick cannot read" in lowered("tick.conf", "9", "nine")[0]


@pytest.mark.parametrize(
    "fault",
    [
        "import gone",
        "Tick.line_starts = (b'(',)",
        "Tick.prepare = lambda *_: __import__('sys').exit(0)",
        "Tick.read_line = lambda *_: 1/0",
        "Tick.add_runs = lambda *_: None",
        "Tick.add_runs = lambda *_: ['no run']",
    ],
)
def test_one_that_breaks_leaves_the_report_unfinished_and_hides_no_failure(
    install, tmp_path, fault
):
    install(PLUGIN + fault)
    _, report = watch(tmp_path)
    [unfinished] = report.unfinished
    assert unfinished.startswith("the keiyaku.runners plugin tick (")
    assert report.failed == 1
