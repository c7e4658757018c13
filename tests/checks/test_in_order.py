"""Several fences in one checkout, here and as a parcel for another machine."""

import pytest

from keiyaku import World, executor, settings
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute_in_order
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.model import Check, in_running_order
from keiyaku.checks.remote import execute_elsewhere

PYTEST = "python -m pytest -q -p no:cacheprovider"
THRESHOLD = "def pytest_sessionfinish(session):\n    session.testsfailed += 1\n"


def context_of(project):
    world = World.at(project.root)
    return CheckContext(world, settings.load(world))


def test_a_parcel_runs_its_fences_in_order(project, monkeypatch):
    def hand_over(server, kind, name, work, parcel, cancelled):
        return work(parcel, cancelled)

    monkeypatch.setattr(executor, "submit", hand_over)
    written = [
        Check("1", "cat log; echo hidden >> log", hidden=True),
        Check("2", "cat log; echo proves >> log", proves=True),
        Check("3", "echo built > log; exit 3"),
        Check("4", "cat log"),
    ]
    ordered = in_running_order(written)
    assert [check.name for check in ordered] == ["3", "4", "2", "1"]
    fences = [FenceRun(check) for check in ordered]
    done = execute_elsewhere(context_of(project), fences, project.git("rev-parse", "HEAD"), None)
    assert [each.exit_code for each in done] == [3, 0, 0, 0]
    assert [each.output.split() for each in done[1:]] == [["built"]] * 3


@pytest.mark.parametrize(
    ("files", "script", "passes"),
    [
        ({}, PYTEST, True),
        ({}, f"{PYTEST}; {PYTEST} missing.py", False),
        ({"conftest.py": THRESHOLD}, PYTEST, False),
    ],
)
def test_overlooking_failing_tests_overlooks_nothing_else(project, files, script, passes):
    commit = project.commit({"test_red.py": "def test_red():\n    assert False\n"} | files)
    fence = FenceRun(Check("check", script), lenient=True, only_failures=True)
    (done,) = execute_in_order(context_of(project), [fence], commit)
    assert done.report.failed == 1
    assert (done.exit_code == 0) == passes
