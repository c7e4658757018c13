"""Proof by a delivered test script or program, where the check's report names no tests."""

import posixpath
from collections.abc import Sequence

from keiyaku.contract.proof.inquiry import Inquiry
from keiyaku.contract.record.entries import CheckRun, Witness
from keiyaku.contract.verify.failures import failing, passes, was_killed
from keiyaku.evidence.proof import outputs
from keiyaku.git.trees import Entry, Tree

_DOING = "its test scripts on the target's code"


def seek(inquiry: Inquiry) -> list[Witness]:
    if inquiry.check.hidden or inquiry.own.report.tests:
        return []
    if not inquiry.trees.machinery.executes or not inquiry.trees.delivered_for_tests:
        return []
    readings = {path: inquiry.sources.read_script(path) for path in inquiry.sources.scripts}
    if not readings or inquiry.compares_with_base or inquiry.has_failed_without_a_test:
        return []
    run = inquiry.runs.trial(inquiry.mirror, _DOING, "first")
    if not run or not _has_failed(inquiry, run):
        return []
    named = {test.file for test in failing(run) if inquiry.is_sound(test)}
    if failing(run):
        readings = {path: reading for path, reading in readings.items() if path in named}

    output = inquiry.output(run)
    lacks_a_name = outputs.was_not_built(output)
    lacks_a_name |= outputs.misses_a_name(output, inquiry.sources.new)
    of_new_code = [path for path, reading in readings.items() if reading.asserts_on_new_code]
    doubtful = [path for path, each in readings.items() if lacks_a_name or each.uses_new_names]
    if doubtful and not of_new_code:
        inquiry.refuse(doubtful[0])
        return []
    scripts = of_new_code or [path for path, reading in readings.items() if reading.asserts]
    if not scripts or not (named or _are_the_cause(inquiry, scripts, bool(of_new_code))):
        return []
    if of_new_code:
        return [Witness("new-name", path) for path in scripts]
    again = inquiry.runs.trial(inquiry.mirror, f"{_DOING}, once more", "again")
    if not again or not _has_failed(inquiry, again):
        inquiry.remarks.append(f"{scripts[0]} does not always fail on the target's code")
        return []
    return [Witness("test", path) for path in scripts]


def _has_failed(inquiry: Inquiry, run: CheckRun) -> bool:
    if run.exit_code is None or was_killed(run):
        return False
    if run.after_failure or inquiry.lacks_a_program(run):
        return False
    return bool(run.exit_code or run.report.failed)


def _are_the_cause(inquiry: Inquiry, scripts: Sequence[str], test_new_code: bool) -> bool:
    """Whether the check passes on the target, and on the target's code without these scripts."""
    there = inquiry.runs.strictly_on_target()
    if not there or not passes(there):
        return False
    trees = inquiry.trees
    if trees.delivered_for_tests <= set(scripts):
        return True
    if test_new_code and any(_is_named(inquiry, path) for path in scripts):
        return True  # The build may well fail without them too, for want of a new source file.
    edits: dict[str, Entry | None] = {}
    for path in scripts:
        mode, _ = trees.merged.entries[path]
        idle = ""
        if path.endswith((".c", ".cc", ".cpp")):
            idle = "int main(void) { return 0; }\n"
        edits[path] = trees.target.entries.get(path) or trees.merged.entry_for(idle, mode)
    tree = Tree(inquiry.git, inquiry.mirror).edited(edits)
    control = inquiry.runs.trial(tree, "on the target's code, without its test scripts", "control")
    return bool(control and passes(control))


def _is_named(inquiry: Inquiry, path: str) -> bool:
    trees = inquiry.trees
    stem = posixpath.basename(path).partition(".")[0]
    texts = [trees.merged.read(script) or "" for script in trees.machinery.scripts - {path}]
    return any(stem in text for text in (inquiry.check.script, *texts))
