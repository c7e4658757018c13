"""Runs of a check on a tree, and their reuse. A run names its subject before it is made."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.contract import setup
from keiyaku.contract.bench import Bench
from keiyaku.contract.entries import Run
from keiyaku.contract.terms import Check, digest
from keiyaku.git.commits import private_commit
from keiyaku.system.text import last_lines

if TYPE_CHECKING:
    from keiyaku.contract.execution import Execution

TAIL_LINES = 20


def fault_of(run: Run) -> str | None:
    """Why a run is no pass. The runner's own report outranks an exit status of 0."""
    report = run.report
    if run.exit_code is None:
        return "timed out"
    if run.exit_code:
        none = report.runners and not (report.passed or report.failed or report.unfinished)
        return f"exit {run.exit_code}" + (f": {report.runners[0]} ran no test" if none else "")
    if report.failed:
        return f"exit 0, but {report.failed} failed"
    if report.unfinished:
        return f"exit 0, but {report.unfinished[0]} stopped before it had reported"
    if report.runners and not report.passed:
        return f"exit 0, but {report.runners[0]} ran no test"
    return None


class Runner:
    """Runs one check on any tree."""

    def __init__(self, bench: Bench, check: Check, parent: str) -> None:
        self._bench, self._check, self._parent = bench, check, parent
        self.has_run = False  # As against only reusing stored runs.
        repo = bench.repo
        self._hidden: Path | None = repo.hidden_files(check.files) if check.files else None
        self._conditions = digest(
            replace(check, name="", proves=False),
            bench.settings.worktree.create,
            setup.included_digest(repo),
            dict(bench.tools),
        )

    def recall(self, tree: str, *, lenient: bool = False) -> Run | None:
        return self._bench.repo.journal.last_run(digest(self._conditions, tree, lenient))

    def run(
        self, tree: str, doing: str, reuse: Callable[[Run], bool], *, lenient: bool = False
    ) -> Run:
        """The last run on this tree if `reuse` will have it, and otherwise a new one."""
        bench, subject = self._bench, digest(self._conditions, tree, lenient)
        # Deliveries that arrive together all want the target's run. One makes it.
        with bench.repo.lock("subjects", subject[:3]):
            if (known := bench.repo.journal.last_run(subject)) and reuse(known):
                return known
            bench.progress(f"{self._check.name}: {doing}")
            self.has_run = True
            commit = private_commit(bench.repo.git, tree, [self._parent], "The delivery")
            done = self._execute(commit, lenient)
            tail = tuple(last_lines(done.output, TAIL_LINES))
            run = Run(done.exit_code, done.seconds, done.report, tail)
            return bench.repo.journal.record_run(subject, run, done.output)

    def _execute(self, commit: str, lenient: bool) -> "Execution":
        bench, check = self._bench, self._check
        if not bench.settings.temporal:
            from keiyaku.contract.execution import execute

            return execute(bench, check, commit, hidden_dir=self._hidden, lenient=lenient)
        from keiyaku.contract.portable import execute_elsewhere

        return execute_elsewhere(bench, check, commit, self._hidden, lenient)
