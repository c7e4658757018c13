"""Runs of a check on a tree. Each is stored under a digest of all that it depends on, for reuse."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import keys
from keiyaku.git.commits import private_commit, tree_of
from keiyaku.sandbox import modes
from keiyaku.system.digests import digest
from keiyaku.system.text import last_lines

if TYPE_CHECKING:
    from keiyaku.checks.execute import Execution

TAIL_LINES = 20


def fault_of(run: CheckRun) -> str | None:
    """Why a run is no pass. The runner's own report outranks an exit status of 0."""
    report = run.report
    if run.exit_code is None:
        return "timed out"
    if run.exit_code:
        if report.runners and not (report.passed or report.failed or report.unfinished):
            return f"exit {run.exit_code}: {report.runners[0]} ran no test"
        return f"exit {run.exit_code}"
    if report.failed:
        return f"exit 0, but {report.failed} failed"
    if report.unfinished:
        return f"exit 0, but {report.unfinished[0]} stopped before it had reported"
    if report.runners and not report.passed:
        return f"exit 0, but {report.runners[0]} ran no test"
    return None


def passes(run: CheckRun) -> bool:
    return fault_of(run) is None


class CachedCheck:
    """Runs one check on any tree, unless a stored run will do."""

    def __init__(self, repo: Repository, context: CheckContext, check: Check, parent: str) -> None:
        self._repo = repo
        self._context = context
        self._check = check
        self._parent = parent
        self._base = Base(parent, context.branch, context.remote)
        self.has_run = False  # It stays false while only stored runs are used.
        self._hidden: Path | None = None
        if check.files:
            self._hidden = repo.hidden_files(check.files)
        self._label = check.name
        confined = modes.mode(repo.world) == "confined"
        if not confined:
            self._label += " (unconfined)"
        self._conditions = digest(
            confined,
            replace(check, name="", proves=False),
            context.settings.worktree.create,
            setup.included_digest(repo.world),
            dict(context.tools),
        )

    @property
    def targets_tree(self) -> str:
        return tree_of(self._repo.git, self._parent)

    def recall(self, tree: str, *, lenient: bool = False) -> CheckRun | None:
        """A stored run that tells which tests a tree has. It is never a delivery's verdict."""
        known = self._repo.journal.check_runs.latest(digest(self._conditions, tree, lenient))
        if known and known.base != self._parent and self._base.is_named_in(self._check.script):
            return None
        return known

    def run(
        self, tree: str, doing: str, reuse: Callable[[CheckRun], bool], *, lenient: bool = False
    ) -> CheckRun:
        """The last run on this tree if `reuse` will have it, and otherwise a new one."""
        key = digest(self._conditions, tree, lenient)
        # Deliveries that arrive together all want the target's run. One makes it.
        with self._repo.locks.check_run(key):
            known = self._repo.journal.check_runs.latest(key)
            # Any program that a check starts may compare with the base.
            if known and known.base == self._parent and reuse(known):
                return known
            self._context.progress(f"{self._label}: {doing}")
            self.has_run = True
            commit = private_commit(self._repo.git, tree, [self._parent], "The delivery")
            done = self._execute(commit, tree, lenient)
            output = keys.redact(self._repo.world, done.output)
            tail = tuple(last_lines(output, TAIL_LINES))
            run = CheckRun(done.exit_code, done.seconds, done.report, tail, base=self._parent)
            return self._repo.journal.check_runs.add(key, run, output)

    def _execute(self, commit: str, tree: str, lenient: bool) -> "Execution":
        context = self._context
        check = self._check
        if not context.settings.temporal:
            from keiyaku.checks.execute import execute

            on_target = tree == self.targets_tree
            runs_target = on_target and check.script in context.users_scripts
            return execute(
                context,
                check,
                commit,
                hidden_dir=self._hidden,
                lenient=lenient,
                runs_target=runs_target,
                base=self._base,
            )
        from keiyaku.checks.remote import execute_elsewhere

        return execute_elsewhere(context, check, commit, self._hidden, lenient, self._base)
