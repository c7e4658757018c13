"""Trying an exam on the target, where it must run and must fail."""

import re
from collections.abc import Sequence

from msgspec import Struct

from keiyaku.contract.exam import errors_in_output
from keiyaku.contract.exam.rules import Flaw
from keiyaku.contract.exam.sitting import Fence, Sitting, new_tests, stands_for_a_file, tests_in
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.failures import passes, passing_ids, was_killed
from keiyaku.errors import Refused
from keiyaku.evidence.tests.check_scripts import Machinery
from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.reports import Test
from keiyaku.git.trees import Tree
from keiyaku.system.text import first_few, last_lines

DOES_NOT_RUN = "it does not run"
OUTPUT_LINES = 80


class Sound(Struct, frozen=True):
    """What a sound exam did on the target."""

    run_by: tuple[str, ...]
    tests: int
    downloads: bool


class Trial:
    """What one check makes of the target, with the exam and without it."""

    def __init__(self, repo: Repository, sitting: Sitting, fence: Fence, target: Tree) -> None:
        self.check = fence.check
        self.run = _require(fence.examined.on_target())
        self.bare = _require(fence.bare.on_target())
        self.output = repo.journal.check_runs.output(self.run.number)
        before = errors_in_output.missing_names(repo.journal.check_runs.output(self.bare.number))
        self.missing = errors_in_output.missing_names(self.output) - before
        self.tests = tests_in(self.run, sitting.files) or new_tests(self.run, self.bare)
        machinery = Machinery(target.read, target.read)
        machinery.trace(fence.check.script)
        self.runs_code = machinery.executes

    @property
    def fails_for_the_exam(self) -> bool:
        if self.tests:
            return any(test.outcome == "failed" for test in self.tests)
        if passes(self.run) or self.run.after_failure or was_killed(self.run):
            return False
        if self.run.report.tests and self.run.report.tests == self.bare.report.tests:
            return self.run.exit_code != self.bare.exit_code
        return passes(self.bare) or _ending(self.run) != _ending(self.bare)

    @property
    def did_not_load(self) -> bool:
        return any(test.outcome == "failed" and stands_for_a_file(test) for test in self.tests)

    def flaw(self, reason: str, advice: str) -> Flaw:
        output = "\n".join(last_lines(self.output, OUTPUT_LINES))
        return Flaw(reason, f"{advice}\n\n$ {self.check.script.strip()}\n{output}")


def try_exam(repo: Repository, sitting: Sitting, target: Tree, announced: str) -> Sound | Flaw:
    """`announced` is all that the worker will be told: the terms, and the examiner's answer."""
    trials = [Trial(repo, sitting, fence, target) for fence in sitting.fences]
    for trial in trials:
        flaw = _in_one_check(trial, announced)
        if flaw:
            return flaw

    running = [t for t in trials if t.tests or (t.runs_code and t.fails_for_the_exam)]
    tests = [test for trial in running for test in trial.tests]
    flaw = _left_out(trials, running, tests, sitting)
    if flaw:
        return flaw
    if not any(trial.fails_for_the_exam for trial in running):
        advice = "All your tests pass on the code as it is, so they cannot show that work was done."
        return running[0].flaw("it passes on the target", advice)
    single = {test.id for test in tests if not stands_for_a_file(test)}
    if not all(test.file for test in tests):  # One of these may stand for a whole package.
        single = set()
    at_least = max(len(single), min(len(tests), 1))
    return Sound(tuple(trial.check.script for trial in running), at_least, sitting.downloads)


def still_fails(sitting: Sitting, run_by: Sequence[str]) -> bool:
    """Whether the exam fails on the target as that is now. Other work may have landed."""
    for fence in sitting.fences:
        if fence.check.script not in run_by:
            continue
        run = fence.examined.on_target()
        if not run or run.exit_code is None or was_killed(run):
            continue
        tests = tests_in(run, sitting.files)
        if any(test.outcome == "failed" for test in tests) or not (tests or passes(run)):
            return True
    return False


def _in_one_check(trial: Trial, announced: str) -> Flaw | None:
    if trial.run.exit_code is None and trial.bare.exit_code is not None:
        return trial.flaw(DOES_NOT_RUN, "With your tests, this check runs out of time.")
    if trial.fails_for_the_exam:
        flaw = _in_failure(trial, announced)
        if flaw:
            return flaw
    # A package that does not build until the work is done takes its other tests with it.
    fails_whole = trial.did_not_load or not all(test.file for test in trial.tests)
    if trial.fails_for_the_exam and (fails_whole or not trial.tests):
        return None
    lost = sorted(passing_ids(trial.bare) - passing_ids(trial.run))
    if lost:
        advice = f"With your files, these tests no longer run and pass: {first_few(lost, 20)}"
        return trial.flaw("it disturbs the target's tests", advice)
    return None


def _in_failure(trial: Trial, announced: str) -> Flaw | None:
    """A failure is sound if a test ran and failed, or the code lacks only what was announced."""
    is_whole = trial.did_not_load or not trial.tests
    if is_whole and errors_in_output.is_malformed(trial.output):
        return trial.flaw(DOES_NOT_RUN, "A file of yours is malformed, so no work could pass it.")
    words = {*re.findall(r"[\w$-]+", announced), *re.findall(r"\w+", announced)}
    unannounced = sorted(trial.missing - words)
    if unannounced:
        advice = (
            f"Your tests need {first_few(unannounced, 20)}, which the code lacks and your answer "
            "does not name. Name what the worker must add, and do without anything else."
        )
        return trial.flaw(DOES_NOT_RUN, advice)
    if trial.missing or errors_in_output.wants_another_signature(trial.output):
        return None
    if trial.did_not_load and "AssertionError" not in trial.output:
        advice = "A file of yours does not load, and not for want of a name that you announce."
        return trial.flaw(DOES_NOT_RUN, advice)
    if not trial.tests and not trial.runs_code:
        advice = "Your files will land with the work, so they must pass this check as they are."
        return trial.flaw("it fails a check that runs no tests", advice)
    return None


def _left_out(
    trials: Sequence[Trial], running: Sequence[Trial], tests: Sequence[Test], sitting: Sitting
) -> Flaw | None:
    if not running:
        advice = (
            "No check was seen to run your files, and none fails because of them. Put them where "
            "the checks look for tests, and make sure that they fail on the code as it is."
        )
        reason = DOES_NOT_RUN
        if not any(trial.run.report.runners for trial in trials):
            reason = "it does not run, or passes on the target"
        return trials[-1].flaw(reason, advice)
    ran = {test.id for test in tests if test.outcome != "skipped"}
    skipped = sorted({test.id for test in tests} - ran)
    if skipped:
        advice = f"No test may be skipped or expected to fail, and these are: {first_few(skipped)}"
        return running[0].flaw(DOES_NOT_RUN, advice)
    seen = {test.file for test in tests}
    unseen = [path for path in sitting.files if role(path) == "test" and path not in seen]
    every_file_is_told = all(t.tests and not t.did_not_load for t in running) and all(seen)
    if unseen and every_file_is_told:
        return running[0].flaw(DOES_NOT_RUN, f"No check runs a test of {first_few(unseen)}.")
    return None


def _require(run: CheckRun | None) -> CheckRun:
    if run is None:
        raise Refused("setup-failed", "the setup fails on the target, so no exam can be tried")
    return run


def _ending(run: CheckRun) -> tuple[int | None, str]:
    """How a run ended, less the figures, since times differ from run to run."""
    return run.exit_code, re.sub(r"\S*\d\S*", "", "\n".join(run.tail))
