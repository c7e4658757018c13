"""Whether the run of an earlier commit of the target tells which tests the target has now."""

from collections.abc import Sequence

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.run_cache import CachedCheck
from keiyaku.evidence.tests.reports import MOST_LOADED, RunnerReport
from keiyaku.git.commits import Change, changes
from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

MOST_COMMITS = 200
_PROSE = lazy_pattern(r".*\.(md|rst)|(.*/)?(README|CHANGE|NEWS|LICEN[CS]E|NOTES)[A-Z]*(\.txt)?")


def find(git: Git, runs: CachedCheck, trees: TreePair) -> CheckRun | None:
    """The last passing run of the target, if nothing since can have given it another test."""
    listing = ("rev-list", "--first-parent", "--format=%T", f"--max-count={MOST_COMMITS}")
    lines = git.about(trees.target.name, asking=listing).splitlines()
    for tree in lines[1::2]:
        run = runs.recall(tree)
        if not run:
            continue
        moved = changes(git, tree, runs.targets_tree)
        if passes(run) and run.report.tests and _tells_the_same(run.report, moved, trees):
            return run
        return None
    return None


def _tells_the_same(report: RunnerReport, moved: Sequence[Change], trees: TreePair) -> bool:
    """Any code or data may decide which tests there are, even plainly named ones, and so may the
    names of files. That leaves an edit to prose which the runners are known not to have read."""
    loaded = set(report.loaded)
    if len(loaded) >= MOST_LOADED or any(test.file not in loaded for test in report.tests):
        return False
    machinery = trees.machinery
    judging = loaded | machinery.scripts | machinery.named
    judging |= machinery.inspected | machinery.executed
    for change in moved:
        path = change.path
        if change.status != "M" or not _PROSE.fullmatch(path):
            return False
        if path in judging or trees.role(path):
            return False
    return True
