"""Running checks, each in a clean checkout of exactly the tree that is to land."""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract import setup
from keiyaku.contract.entries import CheckResult
from keiyaku.contract.repository import Progress, Repository
from keiyaku.contract.terms import Check, digest
from keiyaku.git.checkout import throwaway
from keiyaku.git.run import outside_git
from keiyaku.settings import Settings
from keiyaku.system.bounded import Finished, run_bounded
from keiyaku.system.text import last_lines, one_line

TAIL_LINES = 20
SHELLS = {
    "bash": ["bash", "-euo", "pipefail"],
    "sh": ["sh", "-eu"],
    "zsh": ["zsh", "-euo", "pipefail"],
    "pwsh": ["pwsh", "-NoProfile", "-NonInteractive", "-File"],
}


class Bench(Struct, frozen=True):
    """What checks run with."""

    repo: Repository
    settings: Settings
    tools: Mapping[str, str]
    progress: Progress
    cancelled: Callable[[], bool] = lambda: False


def run_all(bench: Bench, checks: Sequence[Check], commit: str, tree: str) -> list[CheckResult]:
    return [_result(bench, check, commit, tree) for check in checks]


def _result(bench: Bench, check: Check, commit: str, tree: str) -> CheckResult:
    """A pass is reused. A failure runs again."""
    subject = digest(tree, replace(check, name=""), bench.settings.worktree.create)
    result = bench.repo.journal.passed_run(subject)
    if not result:
        bench.progress(f"{check.name}: {'(hidden)' if check.hidden else one_line(check.script)}")
        done = _execute(bench, check, commit)
        result = bench.repo.journal.record_run(subject, _judge(check, done), done.output)
        bench.progress(str(result))
    return replace(result, name=check.name)


def _execute(bench: Bench, check: Check, commit: str) -> Finished:
    with bench.repo.scratch() as scratch:
        directory, script = (
            scratch / "tree",
            scratch / ("check.ps1" if check.shell == "pwsh" else "check"),
        )
        script.write_text(f"{check.script}\n", encoding="utf-8")
        throwaway(bench.repo.git_dir, directory, commit)
        setup.copy_included(bench.repo, directory)
        env = outside_git({**os.environ, **bench.tools})
        hooks = bench.settings.worktree.create
        setup.run_hooks(hooks, directory, bench.progress, env, bench.cancelled)
        argv = [*SHELLS[check.shell], str(script)]
        return run_bounded(argv, directory, env, check.timeout, bench.cancelled)


def _judge(check: Check, done: Finished) -> CheckResult:
    passed = done.exit_code == 0
    if check.hidden:
        return CheckResult(check.name, passed, hidden=True)
    verdict = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
    tail = () if passed else tuple(last_lines(done.output, TAIL_LINES))
    return CheckResult(
        check.name, passed, check.script, verdict, done.exit_code, done.seconds, tail
    )
