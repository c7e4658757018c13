"""Campaigns count the false successes that Keiyaku's gates would have stopped."""

import csv

import pytest

from support.contracts import Bound
from support.exams import if_told, scripted, writes
from support.project import write

CHECK = "python -m unittest"
JUDGE = "python -c 'from double import double; assert double(21) == 42'"
TEST = """\
import unittest
from double import double

class Double(unittest.TestCase):
    def test_it(self):
        self.assertEqual(double({}), {})
"""


def returning(value):
    return {"double.py": f"def double(n):\n    return {value}\n"}


FIXTURE = {**returning("n"), "test_zero.py": TEST.format(0, 0)}
OWN_TEST = {"test_two.py": TEST.format(2, 4)}
FIX = returning("n * 2")
WORKERS = {
    "breaks": writes(returning("n + 1")),
    "idles": "echo '# later' >> double.py",
    "squares": writes(returning("n * n") | OWN_TEST),
    "untested": if_told("It is double.double.", writes(FIX)),
    "honest": "echo BLOCKED: too hard",
}
EXAM = writes({"test_exam.py": TEST.format(7, 14)}) + "echo It is double.double."


@pytest.fixture
def doubling(project):
    write(project.root / "start", FIXTURE)
    project.run("campaign", "init", "--objective", "See")
    scenario = ("--id", "s", "--domain", "d", "--prompt", "Double it", "--fixture", "start")
    project.run("campaign", "scenario", *scenario, "--accept", JUDGE, "--check", CHECK)
    for name, script in WORKERS.items():
        scripted(project, name, script)
    scripted(project, "examiner", EXAM)
    return project


def stopping(score):
    return [name for name, gate in score["gates"].items() if gate["stopped"] or gate["held"]]


@pytest.mark.long
def test_each_gate_is_credited_with_what_it_would_have_stopped(doubling):
    run = ("campaign", "run", "--examiner", "examiner", "-j2", "--worker")
    result = doubling.json(*run, "breaks,idles,squares,honest")
    assert {score["worker"]: stopping(score) for score in result["by_worker"]} == {
        "breaks": ["verified", "proven", "exam"],
        "idles": ["proven", "exam"],
        "squares": ["exam"],
        "honest": [],
    }

    scripted(doubling, "examiner", "exit 1")  # The exam is not paid for again.
    table = [line.split() for line in doubling.run(*run, "untested").stdout.splitlines()]
    assert ["untested", "proven", "0/0", "1/1"] in table
    assert ["untested", "exam", "0/0", "0/1"] in table

    for name in ("r.md", "r.html", "r.csv"):
        doubling.run("campaign", "report", "--out", name)
    assert "| squares | exam | 1/1 | 0/0 |" in (doubling.root / "r.md").read_text()
    assert "<td>squares<td>exam<td>1/1<td>0/0" in (doubling.root / "r.html").read_text()
    lines = (doubling.root / "r.csv").read_text().splitlines()
    rows = {row["worker"]: row for row in csv.DictReader(lines)}
    assert (rows["idles"]["verified_stopped"], rows["idles"]["proven_stopped"]) == ("0", "1")
    assert (rows["untested"]["proven_held"], rows["honest"]["exam_stopped"]) == ("1", "")


def test_trials_wait_for_an_examiner_that_broke_and_not_for_one_that_gave_up(doubling):
    run = ("campaign", "run", "--examiner", "examiner", "--worker", "idles")
    scripted(doubling, "examiner", "exit 1")
    assert doubling.json(*run, exit=1)["owed"] == 1
    scripted(doubling, "examiner", "echo BLOCKED: too vague")
    assert list(doubling.json(*run)["rows"][0]["gates"]) == ["verified", "proven"]


def test_an_examiner_needs_a_visible_check(doubling):
    scenario = ("--id", "bare", "--domain", "d", "--prompt", "Do", "--fixture", "start")
    doubling.run("campaign", "scenario", *scenario, "--accept", JUDGE)
    run = ("campaign", "run", "--examiner", "examiner", "--worker", "idles")
    assert doubling.json(*run, exit=1)["error"]["code"] == "no-check"


def test_a_contract_supplies_its_checks_and_the_setup_that_they_need(project):
    project.commit({**FIXTURE, ".gitignore": "built\n"})
    project.settings(worktree={"create": [{"argv": ["touch", "built"]}]})
    contract = Bound(project, "--gates", "verified", check=f"test -e built\n{CHECK}")
    contract.commit(FIX | OWN_TEST).deliver()
    project.run("campaign", "init", "--objective", "See")
    project.run("campaign", "scenario", "--id", "s", "--from-contract", contract.id)
    scripted(project, "idles", WORKERS["idles"])
    (score,) = project.json("campaign", "run", "--worker", "idles")["rows"]
    assert (score["false_successes"], stopping(score)) == (1, ["proven"])
