"""Making a fresh checkout fit to work in: `.worktreeinclude`, and the settings' commands."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from shlex import join

from keiyaku.contract.repository import Progress, Repository
from keiyaku.errors import Refused
from keiyaku.git.checkout import copy_untracked
from keiyaku.git.run import outside_git
from keiyaku.settings import Hook
from keiyaku.system.bounded import run_bounded
from keiyaku.system.text import last_lines


def copy_included(repo: Repository, directory: Path) -> tuple[str, ...]:
    return copy_untracked(repo.world.root, repo.world.root / ".worktreeinclude", directory)


def run_hooks(
    hooks: Sequence[Hook],
    directory: Path,
    progress: Progress,
    env: Mapping[str, str] = os.environ,
    cancelled: Callable[[], bool] = lambda: False,
) -> None:
    for hook in hooks:
        progress(f"setup: {join(hook.argv)}")
        done = run_bounded(
            hook.argv, directory, outside_git(env), hook.timeout_ms / 1000, cancelled
        )
        if done.exit_code != 0:
            how = "timed out" if done.exit_code is None else f"failed (exit {done.exit_code})"
            message = f"the setup command `{join(hook.argv)}` {how}"
            raise Refused("setup-failed", message, "\n".join(last_lines(done.output, 15)))
