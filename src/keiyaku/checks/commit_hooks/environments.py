"""Filling the shared cache with pre-commit's environments, so that no delivery installs them."""

import os

from keiyaku.checks.base import Base
from keiyaku.checks.checkout import check_out
from keiyaku.checks.commit_hooks.installed import Installed
from keiyaku.checks.context import CheckContext
from keiyaku.checks.priming import TIMEOUT, Primed
from keiyaku.checks.scratch import Scratch
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.sandbox import caches, modes
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site
from keiyaku.system import notes
from keiyaku.system.digests import digest

_SETTINGS = ".pre-commit-config.yaml"
_INSTALL = 'test -x "$1" && exec "$1" -m pre_commit install-hooks; exec pre-commit install-hooks'


def prime(context: CheckContext, hooks: Installed, base: Base) -> None:
    """Only the target's code may write that cache. If this fails, the hook itself will say why."""
    world = context.world
    git = Git(world.require_git())
    target = base.landed(git)
    if not target or modes.mode(world) != "confined":
        return
    settings = Tree(git, target.commit).entries.get(_SETTINGS)
    if not settings or not hooks.call_pre_commit:
        return
    key = digest(settings, ascii(hooks.pre_commits_python), caches.generation(world))
    note = world.state / "hook-environments" / key[:32]
    if note.exists():
        return
    context.progress("filling the shared cache: pre-commit install-hooks")
    with Scratch(world).directory() as place:
        tree = place / "room/tree"
        check_out(world, tree, target.commit, ())
        grant = Grant(
            workdir=tree, writable=[tree], place=place, programs=hooks.programs, runs_target=True
        )
        with Site(world, grant, {**os.environ, **context.tools}) as site:
            argv = ["/bin/sh", "-c", _INSTALL, "sh", hooks.pre_commits_python]
            done = site.run(argv, TIMEOUT, context.cancelled)
    if done.exit_code == 0:
        notes.write(note, Primed(target.commit))
