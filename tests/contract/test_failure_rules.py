"""Telling flaky tests and known failures from what a delivery broke, with no process."""

import random

import msgspec
import pytest

from keiyaku.consent import risks
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import TRIES, on_target, passes, settle
from keiyaku.evidence.tests import reports
from keiyaku.settings import Settings


def run_of(outcomes, exit_code=None):
    tests = tuple(reports.Test(id, "t.py", outcome) for id, outcome in outcomes.items())
    report = reports.combine([reports.RunnerRun("pytest", tests)])
    if exit_code is None:
        exit_code = min(report.failed, 1)
    return CheckRun(exit_code, 0, report, ())


PASS = {"a": "passed", "b": "passed"}
FAIL = {"a": "failed", "b": "passed"}


class Scripted:
    """Each list gives the outcomes of one kind of run in turn. Its last entry repeats."""

    def __init__(self, *, target=(PASS,), alone=(PASS,), whole=(PASS,), below=(), last_step=0):
        self.lists = {"target": list(target), "alone": list(alone), "whole": list(whole)}
        self.below = set(below)
        self.last_step = last_step
        self.made = []

    def outcomes(self, kind):
        self.made.append(kind)
        waiting = self.lists[kind]
        if len(waiting) > 1:
            return waiting.pop(0)
        return waiting[0]

    def whole(self):
        return run_of(self.outcomes("whole"))

    def lenient(self, only=()):
        return run_of(self.outcomes("alone" if only else "whole"), self.last_step)

    def on_target(self, attempt):
        return run_of(self.outcomes("target"), 0)

    def passed_below(self):
        return self.below


def settled(reruns, known=(), first=FAIL):
    return settle(reruns, run_of(first), known, lenient=False)


@pytest.mark.parametrize(
    "script",
    [
        {},
        {"alone": [FAIL, FAIL, PASS]},
        {"whole": [FAIL, FAIL, PASS]},
        {"target": [FAIL, FAIL, PASS]},
        {"target": [{}], "below": ["a"]},
    ],
)
def test_a_failure_that_goes_away_is_a_flake(script):
    run = settled(Scripted(**script)).run
    assert passes(run)
    assert run.flaky == ("a",)


@pytest.mark.parametrize(
    "script",
    [
        {"alone": [FAIL]},
        {"whole": [FAIL]},
        {"alone": [{"a": "skipped"}]},
        {"whole": [{"a": "skipped", "b": "passed"}]},
        {"target": [FAIL]},
    ],
)
def test_a_failure_that_stays_blocks(script):
    outcome = settled(Scripted(**script))
    assert not passes(outcome.run)
    assert outcome.flakes == ()


def test_a_new_test_that_fails_is_not_tried_again():
    reruns = Scripted(target=[{"b": "passed"}])
    assert not passes(settled(reruns).run)
    assert reruns.made == ["target"]


def test_a_test_that_fails_only_among_the_others_is_given_up_on():
    reruns = Scripted(whole=[FAIL])
    settled(reruns)
    assert reruns.made.count("whole") == TRIES


def test_a_known_failure_is_no_block():
    run = settled(Scripted(target=[FAIL], whole=[FAIL]), ["a"]).run
    assert passes(run)
    assert run.known == ("a",)


@pytest.mark.parametrize(
    "script",
    [
        {"target": [FAIL], "whole": [FAIL], "last_step": 1},
        {"target": [FAIL], "whole": [FAIL | {"new": "failed"}]},
        {"target": [PASS], "whole": [FAIL], "alone": [FAIL]},
    ],
)
def test_a_known_failure_hides_nothing_else(script):
    assert not passes(settled(Scripted(**script), ["a"]).run)


def test_a_flake_beside_a_known_failure():
    both = {"a": "failed", "b": "failed"}
    run = settled(Scripted(target=[FAIL], whole=[FAIL]), ["a"], both).run
    assert (passes(run), run.known, run.flaky) == (True, ("a",), ("b",))


def test_a_flake_on_the_target_does_not_make_it_red():
    tests = run_of(FAIL).report.tests
    assert on_target(Scripted(target=[FAIL, PASS]), tests, ()).failing == set()
    assert on_target(Scripted(target=[FAIL]), tests, ()).failing == {"a"}


def test_sound_work_lands_though_one_run_in_ten_fails():
    dice = random.Random(0)

    class Unlucky(Scripted):
        def outcomes(self, kind):
            return FAIL if dice.random() < 0.1 else PASS

    runs = [settled(Unlucky(), first=Unlucky().outcomes("whole")).run for _ in range(10_000)]
    # Three tries of each kind leave about three in ten thousand blocked.
    assert len([run for run in runs if not passes(run)]) < 10
    assert any(run.flaky for run in runs)


def test_a_project_needs_trust_for_more_known_failures_and_for_narrower_checks():
    users = {"knownFailures": ["a"], "checks": {"unit": {"run": "make test"}}}
    assert not risks.of(risks.ProjectEntry("knownFailures", None, []), users)
    assert risks.of(risks.ProjectEntry("knownFailures", None, ["a", "b"]), users)
    narrowed = {"run": "make test", "paths": ["docs"]}
    assert risks.of(risks.ProjectEntry("checks", "unit", narrowed), users)
    assert not risks.of(risks.ProjectEntry("checks", "other", narrowed), users)


def with_paths(paths):
    return msgspec.convert({"checks": {"web": {"run": "true", "paths": paths}}}, Settings)


def test_a_check_applies_where_its_paths_say():
    settings = with_paths(["web/", "**/*.ts"])
    assert gates.project_checks(settings, ["README.md", "web/a.css"])
    assert gates.project_checks(settings, ["lib/deep/a.ts"])
    assert not gates.project_checks(settings, ["webs/a.css"])


@pytest.mark.parametrize("paths", [[], [""], ["/src"], ["./src"], ["../x"], ["!docs"], ["a\\b"]])
def test_paths_that_could_match_nothing_are_refused(paths):
    with pytest.raises(msgspec.ValidationError):
        with_paths(paths)
