"""Proof by tests: the target's own, and the delivered ones, run on the target's code."""

from collections.abc import Sequence

from keiyaku.contract.proof.inquiry import Inquiry
from keiyaku.contract.record.entries import CheckRun, Witness
from keiyaku.contract.verify import additions
from keiyaku.contract.verify.failures import failing, passing_ids, was_killed
from keiyaku.evidence.proof import outputs
from keiyaku.evidence.tests.reports import Test, build_failure

MOST_WITNESSES = 20
_ON_THE_MIRROR = "its tests on the target's code"
_ALONE = "those tests alone, on the delivery"


def seek(inquiry: Inquiry) -> list[Witness]:
    """Try the tests that are new, that lie in a changed file, or that the target does not pass."""
    if inquiry.check.hidden or not inquiry.own.report.tests:
        return []
    return _try(inquiry, _likely(inquiry))


def seek_among_the_rest(inquiry: Inquiry) -> list[Witness]:
    """A changed helper or data file may have given any test a new case."""
    if inquiry.check.hidden or not inquiry.own.report.tests:
        return []
    trees = inquiry.trees
    others = trees.delivered_for_tests - trees.judges.ran
    if not others:
        return []
    likely = set(_likely(inquiry))
    tests = [test for test in _passed(inquiry) if test not in likely]
    if others <= {change.path for change in trees.changes if additions.is_new_data(change)}:
        readers = additions.readers_of(inquiry.git, inquiry.merged.target, others)
        if readers is not None:
            tests = [test for test in tests if not test.file or test.file in readers]
    return _try(inquiry, tests)


def _passed(inquiry: Inquiry) -> list[Test]:
    return [test for test in inquiry.own.report.tests if test.outcome == "passed"]


def _likely(inquiry: Inquiry) -> list[Test]:
    changed = {change.path for change in inquiry.trees.changes}
    known = inquiry.passing_on_target
    return [test for test in _passed(inquiry) if test.id not in known or test.file in changed]


def _try(inquiry: Inquiry, tests: Sequence[Test]) -> list[Witness]:
    if not tests:
        return []
    first = inquiry.runs.on_target()
    if inquiry.mirror != inquiry.runs.targets_tree:
        first = inquiry.runs.trial(inquiry.mirror, _ON_THE_MIRROR, "first", tests)
    if not first:
        return []
    passed = passing_ids(first)
    tests = [test for test in tests if test.id not in passed]
    if not tests:
        return []
    if first.exit_code is None:
        inquiry.remark(f"only times out on {inquiry.merged.target_name}")
        return []
    if was_killed(first):
        inquiry.remark(f"was killed on {inquiry.merged.target_name}")
        return []
    if not first.report.tests and inquiry.lacks_a_program(first):
        inquiry.remark(f"fails on {inquiry.merged.target_name} only because a program is missing")
        return []
    suspects, of_new_code = _sorted_out(inquiry, first, tests)
    return [*_confirmed(inquiry, suspects), *of_new_code][:MOST_WITNESSES]


def _sorted_out(
    inquiry: Inquiry, run: CheckRun, tests: Sequence[Test]
) -> tuple[list[Test], list[Witness]]:
    """The tests that seem to fail for what the target does, and those that prove new code."""
    sources = inquiry.sources
    failed = {test.id for test in failing(run)}
    target = inquiry.runs.on_target()
    suspects: list[Test] = []
    of_new_code: list[Witness] = []
    refused: list[str] = []
    for test in tests:
        if len(suspects) + len(of_new_code) >= MOST_WITNESSES:
            break
        is_old = sources.is_the_targets(test)
        has_failed = test.id in failed and not run.after_failure
        if is_old and test.id not in inquiry.passing_on_target:
            was_kept_out = bool(target and _could_not_start(inquiry, target, test))
            if (has_failed or was_kept_out) and inquiry.is_sound(test):
                suspects.append(test)
            continue
        if is_old and not has_failed:
            continue  # It passes on the target, and only what was delivered keeps it from running.
        reading = sources.read(test)
        if reading.asserts_on_new_code:
            if inquiry.is_sound(test):
                of_new_code.append(Witness("new-name", test.id))
        elif has_failed and not reading.uses_new_names:
            if inquiry.is_sound(test):
                suspects.append(test)
        elif reading.uses_new_names:
            refused.insert(0, test.id)
        elif not is_old and not refused and _could_not_start(inquiry, run, test):
            refused.append(test.id)
    if refused:
        inquiry.refuse(refused[0])
    return suspects, of_new_code


def _confirmed(inquiry: Inquiry, suspects: Sequence[Test]) -> list[Witness]:
    """A failure must recur, and must not come from being run alone."""
    if not suspects:
        return []
    if inquiry.mirror != inquiry.runs.targets_tree:
        inquiry.runs.start_trial(inquiry.merged.tree, _ALONE, "alone", suspects)
    try:
        return _recurring(inquiry, suspects)
    finally:
        inquiry.runs.early.cancel()


def _recurring(inquiry: Inquiry, suspects: Sequence[Test]) -> list[Witness]:
    runs = inquiry.runs
    again = runs.trial(inquiry.mirror, f"{_ON_THE_MIRROR}, once more", "again", suspects)
    recurring = _failing_in(inquiry, again, suspects)
    if not again or not recurring:
        inquiry.remarks.append(f"{suspects[0].id} does not always fail on the target's code")
        return []
    if inquiry.mirror == runs.targets_tree:  # They have failed in a whole run as well.
        return [Witness("test", test.id) for test in recurring]

    output = inquiry.output(again)
    if outputs.misses_a_name(output, inquiry.sources.new) or outputs.lacks_a_program(output):
        # A fixture that they share may be all that failed.
        red = [test for test in recurring if test.id not in inquiry.passing_on_target]
        red = [test for test in red if inquiry.sources.is_the_targets(test)]
        if not red:
            inquiry.refuse(recurring[0].id)
        recurring = red
    return [Witness("test", test.id) for test in _not_for_being_alone(inquiry, recurring)]


def _not_for_being_alone(inquiry: Inquiry, tests: Sequence[Test]) -> list[Test]:
    if not tests:
        return []
    runs = inquiry.runs
    alone = runs.trial(inquiry.merged.tree, _ALONE, "alone", tests)
    if not alone:
        return []
    passed = passing_ids(alone)
    independent = [test for test in tests if test.id in passed]
    if independent:
        return independent
    # They rely on other tests, so only whole runs can tell.
    remaining = list(tests)
    for purpose in ("whole", "whole again"):
        if remaining:
            whole = runs.trial(inquiry.mirror, f"all {_ON_THE_MIRROR}", purpose, ())
            remaining = _failing_in(inquiry, whole, remaining)
    if not remaining:
        inquiry.remarks.append(f"{tests[0].id} fails only when it is run alone")
    return remaining


def _failing_in(inquiry: Inquiry, run: CheckRun | None, tests: Sequence[Test]) -> list[Test]:
    if not run or run.exit_code is None or was_killed(run) or run.after_failure:
        return []
    failed = {test.id for test in failing(run)}
    return [test for test in tests if test.id in failed or _could_not_start(inquiry, run, test)]


def _could_not_start(inquiry: Inquiry, run: CheckRun, test: Test) -> bool:
    """Whether the run lacks the test because its file did not load, or was not built."""
    if run.exit_code is None or was_killed(run) or run.after_failure:
        return False
    if any(other.id == test.id for other in run.report.tests):
        return False
    for failure in failing(run):
        is_around = test.id.startswith(f"{failure.id}::")
        is_build = failure == build_failure(failure.file)
        if is_around or is_build:
            return True
    has_no_tests = not (run.report.passed or run.report.skipped)
    return has_no_tests and outputs.was_not_built(inquiry.output(run))
