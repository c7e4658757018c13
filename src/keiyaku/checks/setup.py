"""Making a fresh checkout fit to work in: `.worktreeinclude`, and the settings' commands."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from shlex import join

from keiyaku.checks.scratch import Scratch
from keiyaku.errors import Refused
from keiyaku.git.checkout import copy_untracked, untracked
from keiyaku.settings import Hook
from keiyaku.system.files import sha256_of
from keiyaku.system.progress import Progress
from keiyaku.system.text import last_lines
from keiyaku.world import World

INCLUDE = ".worktreeinclude"


def copy_included(world: World, directory: Path) -> tuple[str, ...]:
    return copy_untracked(world.root, world.root / INCLUDE, directory)


def included_digest(world: World) -> str:
    """Changes whenever `copy_included` would copy something else."""
    root, digest = world.root, hashlib.sha256()
    for name in untracked(root, root / INCLUDE):
        if (path := root / name).is_file():
            digest.update(os.fsencode(f"{name}\0{path.stat().st_mode}\0{sha256_of(path)}\0"))
        elif path.is_symlink():
            digest.update(os.fsencode(f"{name}\0{path.readlink()}\0"))
    return digest.hexdigest()


def run_hooks(world: World, hooks: Sequence[Hook], directory: Path, progress: Progress) -> None:
    if hooks:
        with Scratch(world).directory() as place:
            run_hooks_at(world, hooks, directory.resolve(), place, progress, os.environ)


def run_hooks_at(
    world: World,
    hooks: Sequence[Hook],
    directory: Path,
    place: Path,
    progress: Progress,
    env: Mapping[str, str],
    cancelled: Callable[[], bool] = lambda: False,
) -> None:
    """`place` is a scratch directory, which holds their temporary files."""
    from keiyaku.sandbox.policy import Grant  # Most commands start no sandbox.
    from keiyaku.sandbox.site import Site

    cache = world.caches / "checks"
    grant = Grant(workdir=directory, writable=[directory], place=place, cache=cache)
    for hook in hooks:
        progress(f"setup: {join(hook.argv)}")
        done = Site(world, grant, {**env, "TMPDIR": str(place / "tmp")}).run(
            hook.argv, hook.timeout_ms / 1000, cancelled
        )
        if done.exit_code != 0:
            how = "timed out" if done.exit_code is None else f"failed (exit {done.exit_code})"
            message = f"the setup command `{join(hook.argv)}` {how}"
            raise Refused("setup-failed", message, "\n".join(last_lines(done.output, 15)))
