"""Proof by the exit status of one of the contract's own checks."""

from keiyaku.contract.proof.inquiry import Inquiry
from keiyaku.contract.record.entries import CheckRun, Finding, Witness
from keiyaku.contract.verify.failures import failing, passes, was_killed
from keiyaku.evidence.concerns.model import ALL_WATCHDOGS, Watchdog
from keiyaku.evidence.tests.check_scripts import SCRIPT_ENDINGS, Machinery
from keiyaku.git.trees import Entry

_TYPE_CHECKERS = frozenset("mypy pyright basedpyright pyre ty tsc vue-tsc flow".split())
_EXECUTABLE = "100755"


def seek(inquiry: Inquiry) -> Finding:
    check = inquiry.check
    if inquiry.compares_with_base:
        return Finding()
    there = inquiry.runs.strictly_on_target()
    if not there or passes(there):
        return Finding()
    if failing(there) and not check.hidden:
        return Finding()  # Its tests have had their say, one by one.

    # A failure must recur to be believed, and this second try also rules out a mere absence.
    tree = _fair_target(inquiry, there)
    if inquiry.has_refused_a_test and tree != inquiry.runs.targets_tree:
        return Finding()  # That test would fail the check there.
    again = inquiry.runs.trial(tree, "on the target, once more", inquiry.merged.tree)
    if not again:
        return Finding()
    doubt = _doubt(inquiry, again)
    if doubt:
        inquiry.remark(doubt)
        return Finding()
    if check.hidden:
        return Finding((Witness("check", f"{check.name} (hidden)"),))
    return Finding((Witness("check", check.name),), went_green=_watchdogs(inquiry.trees.machinery))


def _doubt(inquiry: Inquiry, run: CheckRun) -> str:
    """Why this run on the target proves nothing. Empty if it does."""
    target = inquiry.merged.target_name
    report = run.report
    if passes(run):
        return f"failed on {target} only once, or only for want of a file that it runs"
    if run.exit_code is None:
        return f"only times out on {target}"
    if was_killed(run):
        return f"was killed on {target}"
    if run.after_failure:
        return f"follows a fence that fails on {target}"
    if inquiry.lacks_a_program(run):
        return f"fails on {target} only because a program is missing"
    if report.runners and not (report.passed or report.failed) and not run.exit_code:
        return f"runs no test on {target}"
    tests = [test.id for test in failing(run)]
    if tests and (not inquiry.check.hidden or all(map(inquiry.why_unsound, tests))):
        return f"fails on {target}, but by no test that proves the work"
    if inquiry.has_failed_without_a_test:
        return "has also failed on this very change"
    return ""


def _fair_target(inquiry: Inquiry, there: CheckRun) -> str:
    """The target's code, with all that the check needs in order to start.

    It gets the delivery's tests and scripts, and an empty file for each new program. If the check
    then passes, it asked only that they exist.
    """
    trees = inquiry.trees
    machinery = trees.machinery
    if not machinery.executes:
        return inquiry.runs.targets_tree
    if inquiry.own.report.runners and not there.report.passed and not inquiry.check.hidden:
        return inquiry.mirror

    edits: dict[str, Entry | None] = {}
    for change in trees.changes:
        path = change.path
        has_tasks = bool(machinery.tasks) and path.endswith("package.json")
        goes_through = has_tasks or path in machinery.scripts
        is_program = path.endswith(SCRIPT_ENDINGS) or change.new_mode == _EXECUTABLE
        is_wanted = path in machinery.executed or (is_program and inquiry.lacks_a_program(there))
        if goes_through and change.status != "D" and path not in inquiry.merged.region:
            edits[path] = (change.new_mode, change.new)
        elif change.status == "A" and is_wanted:
            edits[path] = trees.merged.entry_for("", change.new_mode)
    if not edits:
        return inquiry.runs.targets_tree
    return trees.target.edited(edits)


def _watchdogs(machinery: Machinery) -> tuple[Watchdog, ...]:
    """A check that does more than lint may hold any of them, as a compiler's warnings do."""
    if machinery.executes or (machinery.lints and not machinery.linters):
        return ALL_WATCHDOGS
    found: list[Watchdog] = []
    if machinery.linters - _TYPE_CHECKERS:
        found.append("lint")
    if machinery.linters & _TYPE_CHECKERS:
        found.append("types")
    return tuple(found)
