"""Making sure that in a stack with test data or exams, no member covers for its own code.

Had a lower member landed first, its tests and data would be the target's, and would judge the code
above without the tests and data that come with that. A small run asks the same.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import additions
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.contract.verify.failures import passes, passing_ids
from keiyaku.contract.verify.verdict import judges_of
from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.reports import Test
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree

_DOING = "one member's tests, without what those above it add to the tests"


def sound_size(repo: Repository, context: CheckContext, stack: Sequence[Candidate]) -> int:
    """How many members may stay: all, or those up to the first whose tests need what is above."""
    for size in range(1, len(stack)):
        if not _holds(repo, context, stack, size):
            return size
    return len(stack)


def _holds(repo: Repository, context: CheckContext, stack: Sequence[Candidate], size: int) -> bool:
    member = stack[size - 1]
    above = [other for other in stack[size:] if _adds_to_the_tests(other)]
    if not above or not _adds_to_the_tests(member):
        return True
    below = Tree(repo.git, member.tree)
    paths = [path for other in above for path in other.paths if role(path)]
    tree = Tree(repo.git, stack[-1].tree).edited({path: below.entries.get(path) for path in paths})
    merged = replace(stack[-1].merged_tree, target=stack[0].parent)
    groups = []
    for other in above:
        if gates.gating_checks(other.contract, context.settings):
            groups += gates.by_checkout(other.contract.terms, context.settings, other.paths)
    for group in dict.fromkeys(groups):
        for judge in judges_of(repo, context, group, merged):
            top = judge.runs.recall(merged.tree)
            if not top:
                return False
            tests = _its_tests(repo.git, top, member)
            run = judge.runs.trial(tree, _DOING, "in a stack", tests)
            if not run or not passes(run) or {test.id for test in tests} - passing_ids(run):
                return False
    return True


def _adds_to_the_tests(member: Candidate) -> bool:
    return any(role(path) or path.endswith(".rs") for path in member.paths)


def _its_tests(git: Git, top: CheckRun, member: Candidate) -> list[Test]:
    """Its own, and those that may read its data. If that is none, the whole check runs."""
    readers = additions.readers_of(git, member.parent, member.new_data)
    if readers is None:
        return []
    files = {*member.paths, *readers}
    return [test for test in top.report.tests if test.file in files and test.outcome == "passed"]
