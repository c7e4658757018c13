"""Whether the run of an earlier commit of the target tells which tests the target has now."""

from collections.abc import Sequence

from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.contract.verify.run_cache import CachedCheck
from keiyaku.evidence.tests.file_roles import is_build_manifest
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.commits import Change, changes
from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

MOST_COMMITS = 200
_PROSE = lazy_pattern(r".*\.(md|rst)|(.*/)?(README|CHANGE|NEWS|LICEN[CS]E|NOTES)[A-Z]*(\.txt)?")
_WRITTEN_OUT = lazy_pattern(r"[\w.:]+")
_MAY_HOLD_TESTS = lazy_pattern(
    r">>>|#\[\w*(::)?test|cfg\(|```|go:build|def test|func Test|@Test|\b(it|test)\("
)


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
    machinery = trees.machinery
    judging = {test.file for test in report.tests}
    judging |= machinery.scripts | machinery.named | machinery.inspected | machinery.executed
    is_fixed = not report.skipped and all(
        _WRITTEN_OUT.fullmatch(test.id.removeprefix(test.file)) for test in report.tests
    )
    for change in moved:
        path = change.path
        if path in judging or trees.role(path) or is_build_manifest(path):
            return False
        # Where tests are skipped or generated, the product's code may decide which of them run.
        is_unread_prose = _PROSE.fullmatch(path) and path not in report.loaded
        if not is_fixed and not is_unread_prose:
            return False
        if _MAY_HOLD_TESTS.search(trees.target.read(path) or "") and not is_unread_prose:
            return False
    return True
