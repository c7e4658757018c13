"""Running a contract's checks with an exam's files in the checkout, as hidden checks are run."""

from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check, in_running_order
from keiyaku.contract.exam import files as exam_files
from keiyaku.contract.record.entries import EXAM, CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.run_cache import CachedCheck
from keiyaku.evidence.tests.reports import Test


class Fence:
    """One public check, both with the exam and, to compare, without it. Neither has a network."""

    def __init__(self, check: Check, examined: CachedCheck, bare: CachedCheck) -> None:
        self.check = check
        self.examined = examined
        self.bare = bare


class Sitting:
    def __init__(
        self,
        repo: Repository,
        context: CheckContext,
        groups: Sequence[Sequence[Check]],
        parent: str,
        files: exam_files.Files,
        *,
        downloads: bool = False,
    ) -> None:
        """The checks of a group share a checkout. `parent` is the target's commit.

        With `downloads` they first run as they always do, to fetch what they need.
        """
        self.downloads = downloads
        self._repo = repo
        # No run with an exam may fill the cache that workers read.
        self._context = replace(context, users_scripts=())
        self._groups = groups
        self._parent = parent
        self.files = files

    @cached_property
    def groups(self) -> list[list[Fence]]:
        with_exam = exam_files.store(self._repo, self.files)
        without = exam_files.store(self._repo, {})
        found = []
        for group in self._groups:
            checks = [check for check in in_running_order(group) if not check.hidden]
            each = zip(
                checks, self._runs(checks, with_exam), self._runs(checks, without), strict=True
            )
            if checks:
                found.append([Fence(*parts) for parts in each])
        return found

    @property
    def fences(self) -> list[Fence]:
        return [fence for group in self.groups for fence in group]

    def on(self, tree: str) -> dict[Fence, CheckRun]:
        """Each check's run on a tree with the exam, less flakes and known failures."""
        found = {}
        for group in self.groups:
            if self.downloads:
                for fence in group:
                    found[fence] = fence.examined.run(tree, "(hidden)", passes)
                continue
            first, *later = [fence.examined for fence in group]
            for fence, run in zip(group, first.run_with(later, tree), strict=True):
                found[fence] = fence.examined.settled(tree, run)
        return found

    def _runs(self, checks: Sequence[Check], files: str) -> list[CachedCheck]:
        sealed = [replace(c, name=EXAM, hidden=True, proves=False, files=files) for c in checks]
        before = []
        if self.downloads:
            before = [replace(check, proves=False) for check in checks]
        return [
            CachedCheck(self._repo, self._context, check, self._parent, before + sealed[:number])
            for number, check in enumerate(sealed)
        ]


def tests_in(run: CheckRun, paths: Collection[str]) -> list[Test]:
    return [test for test in run.report.tests if test.file in paths]


def new_tests(run: CheckRun, without_exam: CheckRun) -> list[Test]:
    """The exam's tests, where the runner does not say which file a test is in."""
    known = {test.id for test in without_exam.report.tests}
    return [test for test in run.report.tests if not test.file and test.id not in known]


def stands_for_a_file(test: Test) -> bool:
    """Whether this is no single test, but a file that did not load, build or finish."""
    return test.id == test.file or test.id.startswith(
        ("the build of ", "the plan of ", "the exit ")
    )
