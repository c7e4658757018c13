"""The exams of a stack, sat at once by the very tree that would land.

Whatever is in doubt fails here. The member then lands from the bottom of a later stack, or by
itself, where `judge.py` decides.
"""

from collections.abc import Mapping, Sequence

from keiyaku.checks.context import CheckContext
from keiyaku.contract.exam import files
from keiyaku.contract.exam.judge import ExamJudge
from keiyaku.contract.exam.sitting import Fence, Sitting, tests_in
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import EXAM, CheckResult, CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.contract.verify.failures import passes, passing_ids
from keiyaku.evidence.tests.file_roles import is_build_manifest, role
from keiyaku.git.trees import Tree


def sit(
    repo: Repository,
    context: CheckContext,
    stack: Sequence[Candidate],
    results: Mapping[str, list[CheckResult]],
) -> bool:
    """If all pass, each exam's result joins those of its member's checks."""
    places = _places(repo, stack)
    changed = {path for member in stack for path in member.paths}
    joint = {path: file for placed in places for path, file in placed.files.items()}
    if any(placed.blocked for placed in places) or not changed.isdisjoint(joint):
        return False
    if any(map(is_build_manifest, changed)):
        return False
    groups = []
    for member in stack:
        if member.contract.exam:
            judge = ExamJudge(repo, context, member)
            if judge.why_it_cannot_run():
                return False
            groups += judge.groups()
        if gates.gating_checks(member.contract, context.settings):
            paths = [*member.paths, *joint]
            groups += gates.by_checkout(member.contract.terms, context.settings, paths)
    downloads = any(member.contract.exam and member.contract.exam.downloads for member in stack)
    distinct = list(dict.fromkeys(groups))
    sitting = Sitting(repo, context, distinct, stack[0].parent, joint, downloads=downloads)

    runs = sitting.on(stack[-1].tree)
    if not all(map(passes, runs.values())) or not _all_passed(stack, places, runs):
        return False
    if _loses_tests(repo, runs, results):
        return False
    # What one member adds to the tests must not be what gets it past another's exam.
    target = Tree(repo.git, stack[0].parent)
    edits = {path: target.entries.get(path) for path in changed if role(path)}
    if edits:
        bare = Tree(repo.git, stack[-1].tree).edited(edits)
        if not _all_passed(stack, places, sitting.on(bare)):
            return False
    for member in stack:
        if member.contract.exam:
            results[member.contract.id].append(CheckResult(EXAM, passed=True, hidden=True))
    return True


def trees_to_land(repo: Repository, stack: Sequence[Candidate]) -> list[str]:
    trees = []
    so_far: dict[str, files.ExamFile] = {}
    for member, placed in zip(stack, _places(repo, stack), strict=True):
        so_far |= placed.files
        trees.append(files.tree_with(repo, member.tree, so_far))
    return trees


def _places(repo: Repository, stack: Sequence[Candidate]) -> list[files.Placed]:
    """Where each member's exam lies in the top's tree."""
    top = Tree(repo.git, stack[-1].tree)
    places = []
    taken: set[str] = set()
    for member in stack:
        placed = files.Placed({}, [])
        if member.contract.exam:
            placed = files.place(files.load(repo, member.contract.exam), top, taken)
        taken.update(placed.files)
        places.append(placed)
    return places


def _all_passed(
    stack: Sequence[Candidate], places: Sequence[files.Placed], runs: Mapping[Fence, CheckRun]
) -> bool:
    """Whether every test of every exam is reported by its file, and has passed."""
    for member, placed in zip(stack, places, strict=True):
        exam = member.contract.exam
        if not exam:
            continue
        running = [run for fence, run in runs.items() if fence.check.script in exam.run_by]
        tests = [test for run in running for test in tests_in(run, placed.files)]
        if any(test.outcome != "passed" for test in tests):
            return False
        if not exam.tests or len({test.id for test in tests}) < exam.tests:
            return False
    return True


def _loses_tests(
    repo: Repository, runs: Mapping[Fence, CheckRun], results: Mapping[str, list[CheckResult]]
) -> bool:
    """Whether the exams keep a test from running that passes without them."""
    cited = {(result.script, result.run) for own in results.values() for result in own}
    for script, number in cited:
        public = repo.journal.check_runs.get(number)
        for fence, run in runs.items():
            if public and fence.check.script == script and passing_ids(public) - passing_ids(run):
                return True
    return False
