"""Runs of a check on a tree. Each is stored under a digest of all that it depends on, for reuse."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.model import Check
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import failures, keys
from keiyaku.contract.verify.early_runs import EarlyRuns
from keiyaku.contract.verify.failures import passes
from keiyaku.errors import Refused
from keiyaku.evidence.tests.reports import RunnerReport, Test
from keiyaku.git.commits import private_commit, resolve, tree_of
from keiyaku.sandbox import modes
from keiyaku.system.bounded import KILLED, Cancelled
from keiyaku.system.digests import digest
from keiyaku.system.text import counted, last_lines, one_line

if TYPE_CHECKING:
    from keiyaku.checks.execute import Execution

TAIL_LINES = 20
LOOK_SECONDS = 0.02
ON_THE_TARGET = "on the target, to compare"


def doing(check: Check) -> str:
    """What a watcher is told of a check's run on the delivery."""
    if check.hidden:
        return "(hidden)"
    return one_line(check.script)


def stands_as_a_pass(run: CheckRun) -> bool:
    return passes(run) and not run.after_failure


class CachedCheck:
    """Runs one check on any tree, unless a stored run will do.

    `earlier` are the public fences that run before it, in the same checkout.
    """

    def __init__(
        self,
        repo: Repository,
        context: CheckContext,
        check: Check,
        parent: str,
        earlier: Sequence[Check] = (),
    ) -> None:
        self._repo = repo
        self._context = context
        self._check = check
        self._parent = parent
        self.targets_tree = tree_of(repo.git, parent)
        self._earlier = earlier
        self.base = Base(parent, context.branch, context.remote)
        self.has_run = False  # It stays false while only stored runs are used.
        self.has_met_a_failure = False  # One that `run` would make again if it were asked again.
        self.early = EarlyRuns(context.cancelled)
        self._label = check.name
        confined = modes.mode(repo.world) == "confined"
        if not confined:
            self._label += " (unconfined)"
        self._conditions = digest(
            confined,
            [replace(each, name="", proves=False) for each in (*earlier, check)],
            context.settings.worktree.create,
            setup.included_digest(repo.world),
            dict(context.tools),
            context.settings.known_failures,
        )
        self.trial_seconds = check.timeout  # How long a `trial` may take.
        self.fences = [self]  # Those that share its checkout, in the order in which they run.
        self._on_target: dict[int, CheckRun | None] = {}

    @property
    def compares_with_base(self) -> bool:
        return any(self.base.is_named_in(each.script) for each in (*self._earlier, self._check))

    def recall(self, tree: str, *, lenient: bool = False) -> CheckRun | None:
        """A stored run that tells which tests a tree has. It is never a delivery's verdict."""
        known = self._repo.journal.check_runs.latest(self._key(tree, lenient))
        if known and known.base != self._parent and self.compares_with_base:
            return None
        return known

    def run(
        self, tree: str, doing: str, reuse: Callable[[CheckRun], bool], *, lenient: bool = False
    ) -> CheckRun:
        """The last run on this tree if `reuse` will have it, and otherwise a new one.

        If `reuse` would not have the new one either, its failing tests are looked into. Flaky
        ones and known failures are then named in the run that comes back, and do not fail it.
        """
        key = self._key(tree, lenient)
        run = self._stored_or_new(key, tree, doing, reuse, FenceRun(self._check, lenient))
        if not reuse(run):
            self.has_met_a_failure = True
            return self.settled(tree, run, lenient=lenient)
        if lenient:
            # This is a baseline. It must count known failures as the runs compared with it do.
            failed = {test.id for test in failures.failing(run)}
            known = failed.intersection(self._context.settings.known_failures)
            if known:
                return failures.with_known_failures(run, known)
        return run

    def start(
        self, tree: str, doing: str, reuse: Callable[[CheckRun], bool], *, lenient: bool = False
    ) -> None:
        """Begin in the background what `run` is likely to be asked for."""
        key = self._key(tree, lenient)
        wanted = FenceRun(self._check, lenient)
        self._begin(key, lambda twin: twin._stored_or_new(key, tree, doing, reuse, wanted))

    def start_strictly_on_target(self) -> None:
        first = self.fences[0]
        first._begin(ON_THE_TARGET, CachedCheck.strictly_on_target)

    def await_target(self) -> None:
        """Wait for the run on the target, if one was started early."""
        self.fences[0].early.take(ON_THE_TARGET)

    def start_trial(self, tree: str, doing: str, purpose: object, only: Sequence[Test]) -> None:
        key = self._trial_key(tree, purpose, only)
        self._begin(key, lambda twin: twin.trial(tree, doing, purpose, only))

    def _begin(self, key: str, work: Callable[["CachedCheck"], CheckRun | None]) -> None:
        if self._context.settings.parallel_checks < 2:
            return  # It could only take the slot from a run that is certainly needed.

        def run(cancelled: Callable[[], bool]) -> CheckRun | None:
            twin = copy(self)
            twin._context = replace(self._context, cancelled=cancelled)
            twin.early = EarlyRuns(cancelled)
            twin.has_run = False
            twin.fences = [twin, *self.fences[1:]]  # Only the first runs the others with it.
            made = work(twin)
            if not twin.has_run:
                return None
            self.has_run = True
            return made

        self.early.start(key, run)

    def note(self, subject: object) -> str | None:
        """What `keep_note` stored about this check on this target."""
        known = self._stored(digest(self._conditions, "note", subject))
        if not known:
            return None
        return self._repo.journal.check_runs.output(known.number)

    def keep_note(self, subject: object, text: str) -> None:
        """It is stored as a run is, so that it ages and is removed with the runs."""
        blank = CheckRun(0, 0, RunnerReport(), (), base=self._parent)
        self._repo.journal.check_runs.add(digest(self._conditions, "note", subject), blank, text)

    def settled(self, tree: str, run: CheckRun, *, lenient: bool = False) -> CheckRun:
        """The run to judge by, once flaky tests and known failures are told from the rest."""
        if not failures.failing(run):
            return run
        known = self._context.settings.known_failures
        outcome = failures.settle(_Reruns(self, tree, lenient), run, known, lenient=lenient)
        if not passes(outcome.run):
            return outcome.run
        if outcome.flakes and not self._check.hidden:
            self._repo.journal.flaky_tests.add(outcome.flakes)
        return self._keep_as_verdict(self._key(tree, lenient), outcome.run)

    def settled_as_delivered(self, tree: str, run: CheckRun) -> CheckRun:
        """Like `settled`, but a run that failed before its tests started is made once more."""
        if not failures.is_false_start(run, self.on_target):
            return self.settled(tree, run)
        second_try = self.settled(tree, self.again(tree, lenient=False))
        if not passes(second_try):
            return second_try
        named = replace(second_try, false_start=failures.fault_of(run) or "")
        return self._keep_as_verdict(self._key(tree, False), named)

    def _keep_as_verdict(self, key: str, run: CheckRun) -> CheckRun:
        runs = self._repo.journal.check_runs
        return runs.add(key, run, runs.output(run.number))

    def failing_on_target(self, run: CheckRun) -> list[str]:
        """Those of a run's failing tests that fail on the target too."""
        tests = failures.failing(run)
        reruns = _Reruns(self, self.targets_tree, lenient=True)
        red = failures.on_target(reruns, tests, self._context.settings.known_failures).failing
        return [test.id for test in tests if test.id in red]

    def on_target(self, attempt: int = 0) -> CheckRun | None:
        """The target's own run, or one of its repeats. None if the target's setup fails."""
        if attempt not in self._on_target:
            self._on_target[attempt] = self._run_on_target(attempt)
        return self._on_target[attempt]

    def again(
        self, tree: str, *, lenient: bool, only: Sequence[Test] = (), only_failures: bool = False
    ) -> CheckRun:
        """A new run, which is kept for its output and is never reused."""
        doing = "again"
        if only and not self._check.hidden:
            doing = f"again, for {counted(len(only), 'failing test')}"
        key = digest(self._key(tree, lenient), "again")
        wanted = FenceRun(self._check, lenient, tuple(only), only_failures)
        return self._stored_or_new(key, tree, doing, lambda _: False, wanted)

    def strictly_on_target(self) -> CheckRun | None:
        """The target's run with the check's own exit status. None if the target's setup fails.

        All the fences of its contract are run with it, since each will be asked the same.
        """
        tree = self.targets_tree
        self.await_target()

        def is_usable(run: CheckRun | None) -> bool:
            return run is not None and (passes(run) or self._has_this_base(run))

        if is_usable(self.recall(tree)):
            return self.recall(tree)
        first, *later = self.fences
        try:
            runs = first.run_with(later, tree, is_usable, ON_THE_TARGET)
        except Refused as refusal:
            if refusal.code != "setup-failed":
                raise
            return None
        return runs[self.fences.index(self)]

    def trial(
        self, tree: str, doing: str, purpose: object, only: Sequence[Test] | None = None
    ) -> CheckRun | None:
        """A run that is made once for each `purpose`. None if the tree's setup fails.

        With `only`, the run is lenient, and if that names any tests it is of just those.
        """
        lenient = only is not None
        check = replace(self._check, timeout=min(self._check.timeout, self.trial_seconds))
        wanted = FenceRun(check, lenient, tuple(only or ()))
        key = self._trial_key(tree, purpose, only)
        return self._unless_setup_fails(key, tree, doing, lambda _: True, wanted)

    def _trial_key(self, tree: str, purpose: object, only: Sequence[Test] | None) -> str:
        return digest(self._key(tree, only is not None), tuple(only or ()), purpose)

    def history(self, tree: str) -> list[CheckRun]:
        """Every stored run that was meant as this tree's verdict, whoever asked for it."""
        key = self._key(tree, False)
        runs = self._repo.journal.check_runs
        return runs.all_of(key) + runs.all_of(digest(key, "again"))

    @cached_property
    def passed_below(self) -> set[str]:
        passed: set[str] = set()
        for number in self._context.runs_below:
            run = self._repo.journal.check_runs.get(number)
            if run:
                passed |= failures.passing_ids(run)
        return passed

    def run_with(
        self,
        later: Sequence["CachedCheck"],
        tree: str,
        reuse: Callable[[CheckRun], bool] = stands_as_a_pass,
        words: str = "",
        meanwhile: Callable[[], None] = lambda: None,
    ) -> list[CheckRun]:
        """Run this first fence and the `later` ones in one checkout, and store each one's run.

        `meanwhile` is called just before they run, and not at all if stored runs will do.
        """
        fences = [self, *later]
        self._context.keep(tree)
        with self._holding(self._key(tree, False)):
            stored = []
            for fence in fences:
                known = fence._stored(fence._key(tree, False))
                if known and reuse(known):
                    stored.append(known)
            if len(stored) == len(fences):
                return stored
            for fence in fences:
                fence._announce(words or doing(fence._check))
            meanwhile()
            done = self._execute(tree, [FenceRun(fence._check) for fence in fences])
            runs = []
            for number, fence in enumerate(fences):
                before = done[: len(fence._earlier)]
                runs.append(fence._store(fence._key(tree, False), done[number], before))
                fence._count_passes(runs[-1])
            return runs

    def _key(self, tree: str, lenient: bool) -> str:
        return digest(self._conditions, tree, lenient)

    def _stored(self, key: str) -> CheckRun | None:
        known = self._repo.journal.check_runs.latest(key)
        if known and self._has_this_base(known):
            return known
        return None

    def _has_this_base(self, run: CheckRun) -> bool:
        """Any program that a check starts may compare with the base, so its files must agree."""
        if run.base == self._parent:
            return True
        git = self._repo.git
        if self.compares_with_base or not run.base or not resolve(git, run.base):
            return False
        return tree_of(git, run.base) == self.targets_tree

    @contextmanager
    def _holding(self, key: str) -> Iterator[None]:
        """The wait for another's run can be long, so it can be cancelled."""
        lock = self._repo.locks.check_run(key)
        while not lock.try_acquire():
            if self._context.cancelled():
                raise Cancelled
            time.sleep(LOOK_SECONDS)
        try:
            yield
        finally:
            lock.release()

    def _run_on_target(self, attempt: int) -> CheckRun | None:
        tree = self.targets_tree
        key = self._key(tree, True)
        if attempt:
            key = digest(key, attempt)
        else:
            self.await_target()
            known = self.recall(tree)
            if known and passes(known):
                return known

        def is_telling(run: CheckRun) -> bool:
            # A failure that names no test may be the network's, and must not stick to the target.
            return passes(run) or bool(run.report.tests)

        wanted = FenceRun(self._check, lenient=True)
        return self._unless_setup_fails(key, tree, ON_THE_TARGET, is_telling, wanted)

    def _unless_setup_fails(
        self, key: str, tree: str, doing: str, reuse: Callable[[CheckRun], bool], wanted: FenceRun
    ) -> CheckRun | None:
        try:
            return self._stored_or_new(key, tree, doing, reuse, wanted)
        except Refused as refusal:  # The delivery may be what mends the setup.
            if refusal.code != "setup-failed":
                raise
            return None

    def _stored_or_new(
        self, key: str, tree: str, doing: str, reuse: Callable[[CheckRun], bool], wanted: FenceRun
    ) -> CheckRun:
        fresh = self.early.take(key)
        if fresh:
            return fresh
        self._context.keep(tree)
        # Deliveries that arrive together all want the target's run. One makes it.
        with self._holding(key):
            known = self._stored(key)
            if known and reuse(known):
                return known
            self._announce(doing)
            # The earlier fences run only for what they build, so no failing test stops them.
            earlier = [FenceRun(check, lenient=True) for check in self._earlier]
            *before, done = self._execute(tree, [*earlier, wanted])
            run = self._store(key, done, before)
            if not wanted.only:
                self._count_passes(run)
            return run

    def _count_passes(self, run: CheckRun) -> None:
        if run.report.passed and not self._check.hidden:
            self._repo.journal.flaky_tests.count_passes(failures.passing_ids(run))

    def _announce(self, doing: str) -> None:
        self._context.progress(f"{self._label}: {doing}")
        self.has_run = True

    def _store(self, key: str, done: "Execution", before: Sequence["Execution"]) -> CheckRun:
        output = keys.redact(self._repo.world, done.output)
        tail = tuple(last_lines(output, TAIL_LINES))
        earlier = [CheckRun(each.exit_code, each.seconds, each.report, ()) for each in before]
        run = CheckRun(
            done.exit_code,
            done.seconds,
            done.report,
            tail,
            base=self._parent,
            after_failure=not all(map(passes, earlier)),
        )
        return self._repo.journal.check_runs.add(key, run, output)

    def _execute(self, tree: str, fences: Sequence[FenceRun]) -> list["Execution"]:
        """A run that is killed, say for want of memory, tells nothing and is made once more."""
        with suppress(setup.SetupKilled):
            done = self._execute_once(tree, fences)
            if not any(each.exit_code in KILLED for each in done):
                return done
        if not any(fence.check.hidden for fence in fences):
            self._context.progress(f"{self._label}: it was killed, and runs again")
        return self._execute_once(tree, fences)

    def _execute_once(self, tree: str, fences: Sequence[FenceRun]) -> list["Execution"]:
        context = self._context
        commit = private_commit(self._repo.git, tree, [self._parent], "The delivery")
        context.keep(commit)
        hidden = None
        if fences[-1].check.files:  # Hidden fences come last, and share their files.
            hidden = self._repo.hidden_files(fences[-1].check.files)
        if not context.settings.temporal:
            from keiyaku.checks.execute import execute_in_order

            is_users = all(fence.check.script in context.users_scripts for fence in fences)
            return execute_in_order(
                context,
                fences,
                commit,
                hidden_dir=hidden,
                runs_target=is_users and tree == self.targets_tree,
                base=self.base,
            )
        from keiyaku.checks.remote import execute_elsewhere

        return execute_elsewhere(context, fences, commit, hidden, self.base)


class _Reruns:
    """The `failures.Reruns` of one check on one tree."""

    def __init__(self, runs: CachedCheck, tree: str, lenient: bool) -> None:
        self._runs = runs
        self._tree = tree
        self._lenient = lenient

    def whole(self) -> CheckRun:
        return self._runs.again(self._tree, lenient=self._lenient)

    def lenient(self, only: Sequence[Test] = ()) -> CheckRun:
        # If this run takes the place of a strict one, it may overlook nothing but failing tests.
        only_failures = not only and not self._lenient
        return self._runs.again(self._tree, lenient=True, only=only, only_failures=only_failures)

    def on_target(self, attempt: int) -> CheckRun | None:
        return self._runs.on_target(attempt)

    def passed_below(self) -> set[str]:
        return self._runs.passed_below
