"""What a contract's exam says of a delivery that has passed its checks."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.exam import files, on_target
from keiyaku.contract.exam.sitting import Fence, Sitting, new_tests, tests_in
from keiyaku.contract.exam.subject import criteria_of, failed_criteria, subject_of
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import (
    EXAM,
    CheckResult,
    CheckRun,
    Finding,
    Setback,
    Witness,
)
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify.candidate import Candidate, failure
from keiyaku.contract.verify.failures import passes, passing_ids
from keiyaku.contract.verify.overlays import TreePair
from keiyaku.evidence.tests.file_roles import is_build_manifest, role
from keiyaku.evidence.tests.reports import Test
from keiyaku.git.commits import changes
from keiyaku.git.trees import Tree
from keiyaku.system.text import first_few


class Failure(Struct, frozen=True):
    run: CheckRun
    tests: Sequence[Test] = ()  # Those of the exam's that did not pass.


class ExamJudge:
    def __init__(self, repo: Repository, context: CheckContext, member: Candidate) -> None:
        assert member.contract.exam
        self._repo = repo
        self._context = context
        self._member = member
        self._contract = member.contract
        self._exam = member.contract.exam
        self._files = files.load(repo, self._exam)
        self._placed = files.place(self._files, Tree(repo.git, member.tree))
        self._on_target = files.place(self._files, Tree(repo.git, member.parent))
        self._sitting = self._sitting_of(self._placed)

    def judge(self, results: list[CheckResult]) -> Setback | None:
        """Add the exam's result to those of the checks, unless it cannot be run."""
        setback = self.why_it_cannot_run()
        if setback:
            return setback
        failed = self._failure(self._member.tree, results) or self._under_the_targets_runner()
        result = CheckResult(EXAM, passed=not failed, hidden=True)
        if failed:
            criteria = failed_criteria(criteria_of(self._contract.terms), failed.tests)
            result = replace(result, run=failed.run.number, criteria=criteria)
        self._context.progress(str(result))
        results.append(result)
        return failure(self._contract, results)

    def with_proof(self, finding: Finding) -> Finding:
        """Add a passed exam to what else proves the work."""
        if self._has_failed_on_this_tree():
            why = "the exam has also failed on this very change"
        elif not on_target.still_fails(self._sitting_of(self._on_target), self._exam.run_by):
            why = f"the exam now passes on {self._contract.target} too"
        else:
            witnesses = (Witness("exam", EXAM), *finding.witnesses)
            return replace(finding, witnesses=witnesses, why_none="")
        if finding.witnesses:
            return finding
        return replace(finding, why_none=why)

    def why_it_cannot_run(self) -> Setback | None:
        contract = self._contract
        hint = f"have the examiner look again with: keiyaku run {contract.id}"
        if self._exam.subject != subject_of(contract.terms):
            return Setback("exam-outdated", "its terms were amended after its exam was set", hint)
        if self._on_target.blocked:
            reason = f"{contract.target} now has a file where its exam has one"
            return Setback("exam-outdated", reason, hint)
        if not any(fence.check.script in self._exam.run_by for fence in self._sitting.fences):
            return Setback("exam-outdated", "the checks that ran its exam have changed", hint)
        if self._placed.blocked:
            reason = f"it takes paths that the exam needs: {first_few(self._placed.blocked)}"
            return Setback("out-of-scope", reason, "give those files other names")
        return None

    def _sitting_of(self, placed: files.Placed) -> Sitting:
        parent = self._member.parent
        downloads = self._exam.downloads
        groups = self.groups()
        return Sitting(self._repo, self._context, groups, parent, placed.files, downloads=downloads)

    def groups(self) -> list[tuple[Check, ...]]:
        """The checks that apply to the work with its exam, and those that run the exam."""
        settings = self._context.settings
        paths = [*self._member.paths, *self._placed.files]
        groups = gates.by_checkout(self._contract.terms, settings, paths)
        for check in gates.project_checks(settings):
            if check.script in self._exam.run_by and (check,) not in groups:
                groups.append((check,))
        return groups

    def _failure(self, tree: str, results: Sequence[CheckResult]) -> Failure | None:
        """The tree that would land must pass every check, and the exam's tests must all run."""
        runs = self._sitting.on(tree)
        for fence, run in runs.items():
            if passes(run) and not self._loses_tests(fence, run, results):
                continue
            # A check that needs the network fails here with or without the exam.
            if fence.check.script in self._exam.run_by or passes(self._bare(fence, tree)):
                tests = self._exams_tests(fence, run, tree)
                return Failure(run, [test for test in tests if test.outcome != "passed"])
        return self._unpassed(runs, tree)

    def _under_the_targets_runner(self) -> Failure | None:
        """The delivery's own fixtures or settings must not be what makes the exam pass."""
        member = self._member
        if gates.accepted(self._contract):
            return None
        if not any(role(p) not in (None, "test") or is_build_manifest(p) for p in member.paths):
            return None
        check = self._running_the_exam()
        terms = self._contract.terms
        changed = changes(self._repo.git, member.parent, member.tree)
        settings = self._context.settings
        trees = TreePair(
            self._repo.git, member.parent, member.tree, changed, check, settings, terms.region
        )
        edits = trees.targets_tests(PatternSet(terms.test_changes)).edits
        if all(role(path) == "test" for path in edits):
            return None
        tree = trees.merged.edited(edits)
        runs = self._sitting.on(tree)
        for fence, run in runs.items():
            if fence.check.script in self._exam.run_by and not self._exam.tests and not passes(run):
                return Failure(run)
        return self._unpassed(runs, tree)

    def _running_the_exam(self) -> Check:
        checks = [fence.check for fence in self._sitting.fences]
        return next(check for check in checks if check.script in self._exam.run_by)

    def _unpassed(self, runs: dict[Fence, CheckRun], tree: str) -> Failure | None:
        """A test that is skipped, or is no longer found, has not passed."""
        if not self._exam.tests:
            return None
        running = {f: run for f, run in runs.items() if f.check.script in self._exam.run_by}
        tests = [t for fence, run in running.items() for t in self._exams_tests(fence, run, tree)]
        passed = {test.id for test in tests if test.outcome == "passed"}
        unpassed = [test for test in tests if test.id not in passed]
        if unpassed or len(passed) < self._exam.tests:
            return Failure(next(iter(running.values())), unpassed)
        return None

    def _exams_tests(self, fence: Fence, run: CheckRun, tree: str) -> list[Test]:
        tests = tests_in(run, self._placed.files)
        if tests or all(test.file for test in run.report.tests):
            return tests
        return new_tests(run, self._bare(fence, tree))

    def _loses_tests(self, fence: Fence, run: CheckRun, results: Sequence[CheckResult]) -> bool:
        """Whether the exam keeps a test from running that passes without it."""
        lost: set[str] = set()
        for result in results:
            public = self._repo.journal.check_runs.get(result.run)
            if public and result.script == fence.check.script:
                lost = passing_ids(public) - passing_ids(run)
        return bool(lost and lost & passing_ids(self._bare(fence, self._member.tree)))

    def _bare(self, fence: Fence, tree: str) -> CheckRun:
        return fence.bare.run(tree, "without its files, to compare", lambda _: True)

    def _has_failed_on_this_tree(self) -> bool:
        for fence in self._sitting.fences:
            for run in fence.examined.history(self._member.tree):
                if any(test.outcome == "failed" for test in tests_in(run, self._placed.files)):
                    return True
                is_only_witness = not self._exam.tests and fence.check.script in self._exam.run_by
                if is_only_witness and not passes(run):
                    return True
        return False
