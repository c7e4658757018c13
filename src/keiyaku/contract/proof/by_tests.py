"""Proof by tests: the target's own, and the delivered ones, run on the target's code."""

from collections.abc import Sequence

from keiyaku.contract.proof.inquiry import Inquiry
from keiyaku.contract.record.entries import CheckRun, Witness
from keiyaku.contract.verify.failures import failing, passing_ids
from keiyaku.evidence.tests.reports import Test

MOST_WITNESSES = 20


def seek(inquiry: Inquiry) -> list[Witness]:
    if inquiry.check.hidden or not inquiry.own.report.tests:
        return []
    target = inquiry.runs.on_target()
    passed = [test for test in inquiry.own.report.tests if test.outcome == "passed"]
    changed = {change.path for change in inquiry.trees.changes}
    known = set()
    if target:
        known = passing_ids(target)
    candidates = [test for test in passed if test.id not in known or test.file in changed]
    if not candidates:
        return []
    tree = inquiry.trees.deliverys_tests()
    first = target
    if tree != inquiry.runs.targets_tree:
        first = inquiry.runs.trial(tree, "its tests on the target's code", "first", candidates)
    suspects = _sound(inquiry, _failing_in(first, candidates))[:MOST_WITNESSES]
    if not suspects:
        return []
    again = inquiry.runs.trial(tree, "its tests on the target's code, once more", "again", suspects)
    return [Witness("test", test.id) for test in _failing_in(again, suspects)]


def _failing_in(run: CheckRun | None, tests: Sequence[Test]) -> list[Test]:
    if not run or run.exit_code is None or run.after_failure:
        return []
    failed = {test.id for test in failing(run)}
    return [test for test in tests if test.id in failed]


def _sound(inquiry: Inquiry, tests: Sequence[Test]) -> list[Test]:
    sound = []
    for test in tests:
        why = inquiry.why_unsound(test.id)
        if why:
            inquiry.remarks.append(why)
        else:
            sound.append(test)
    return sound
