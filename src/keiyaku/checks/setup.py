"""Making a fresh checkout fit to work in: `.worktreeinclude`, and the settings' commands."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from shlex import join

from keiyaku.checks import included
from keiyaku.checks.scratch import Scratch
from keiyaku.errors import Refused
from keiyaku.sandbox import modes, private
from keiyaku.sandbox.model import Grant
from keiyaku.settings import Hook
from keiyaku.system.bounded import KILLED
from keiyaku.system.progress import Progress
from keiyaku.system.text import last_lines
from keiyaku.world import World


class SetupKilled(Refused):
    """A step was killed, which need not be the fault of the code that it was to set up."""


def copy_included(world: World, directory: Path) -> tuple[str, ...]:
    return included.copy(world, directory, included.names(world))


def included_digest(world: World) -> str:
    """Changes whenever `copy_included` would copy something else."""
    return included.digest_of(included.fingerprints(world))


def run_hooks(
    world: World,
    hooks: Sequence[Hook],
    directory: Path,
    progress: Progress,
    *,
    runs_target: bool = False,
) -> None:
    """Run them in a worktree. `runs_target` says that it holds nothing but the target's code."""
    if not hooks:
        return
    directory = directory.resolve()
    with Scratch(world).directory() as place:
        grant = Grant(workdir=directory, writable=[directory], place=place, runs_target=runs_target)
        run_hooks_with(world, hooks, grant, progress, os.environ)


def run_hooks_with(
    world: World,
    hooks: Sequence[Hook],
    grant: Grant,
    progress: Progress,
    env: Mapping[str, str],
    cancelled: Callable[[], bool] = lambda: False,
) -> None:
    if not hooks:
        return
    from keiyaku.sandbox.site import Site  # Most commands start no sandbox.

    with Site(world, grant, with_own_tmp(world, grant.place, env)) as site:
        for hook in hooks:
            progress(f"setup: {join(hook.argv)}")
            done = site.run(hook.argv, hook.timeout_ms / 1000, cancelled)
            if done.exit_code == 0:
                continue
            how = f"failed (exit {done.exit_code})"
            if done.exit_code is None:
                how = "timed out"
            message = f"the setup command `{join(hook.argv)}` {how}"
            tail = "\n".join(last_lines(done.output, 15))
            if done.exit_code in KILLED:
                raise SetupKilled("setup-failed", message, tail)
            raise Refused("setup-failed", message, tail)


def with_own_tmp(world: World, place: Path, env: Mapping[str, str]) -> dict[str, str]:
    """A sandbox brings a temporary directory. Without one, the scratch directory's is used."""
    if modes.mode(world) == "confined":
        return dict(env)
    return {**env, "TMPDIR": str(private.short_name(place / "tmp"))}
