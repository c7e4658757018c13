"""Running the target's setup in a workspace, and keeping what it makes."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.workspaces import listing, moving, paths, products
from keiyaku.checks.workspaces.listing import Folder
from keiyaku.checks.workspaces.products import Product
from keiyaku.checks.workspaces.workspace import PRIVATE, Workspace
from keiyaku.errors import Fault, Refused
from keiyaku.git import plumbing
from keiyaku.git.run import Git
from keiyaku.sandbox.model import Grant
from keiyaku.settings import Hook
from keiyaku.system import notes
from keiyaku.system.globs import covered, glob_covers
from keiyaku.world import World

# Each use has its own commit and branches.
_NEVER_KEPT = {".git/index", ".git/HEAD", ".git/packed-refs", ".git/refs/heads", ".git/logs"}


def unchanged_steps(git: Git, hooks: Sequence[Hook], target: str, commit: str) -> int:
    """How many of the first steps have the same inputs in `commit` as on the target."""
    changed = products.changes_between(git, target, commit)
    if changed is None:
        return 0
    steps = products.reusable(hooks)
    for number, step in enumerate(steps):
        if any(glob_covers(glob, change.path) for glob in step.globs for change in changed):
            return number
    return len(steps)


def prepare(
    context: CheckContext,
    workspace: Workspace,
    target: Base,
    keys: Sequence[str],
    files: Mapping[str, str],
    env: Mapping[str, str],
) -> None:
    """See that it has a product of the target's for each key, as far as setup works there."""
    world = context.world
    product = products.best(Git(world.require_git()), workspace.shelf, keys, target.commit)
    done = 0
    if product:
        done = product.steps
    if done == len(keys):
        return
    for old in workspace.shelf.glob("*"):
        if old.name not in keys[:done]:
            workspace.trash.take(old)
    workspace.become(target.commit, target, files, product)
    tree = workspace.tree
    grant = Grant(workdir=tree, writable=[tree], place=workspace.place, runs_target=True)
    # What a check compiles is thrown away, so without this each run would compile it again.
    env = {"UV_COMPILE_BYTECODE": "1", **env, "KEIYAKU_BASE": target.commit}
    steps = context.settings.worktree.create
    for number in range(done, len(keys)):
        began_ns = time.time_ns()
        try:
            step = steps[number : number + 1]
            setup.run_hooks_with(world, step, grant, context.progress, env, context.cancelled)
        except Refused as refusal:
            if refusal.code != "setup-failed":
                raise
            return  # The delivery may be what mends it.
        directory = workspace.shelf / keys[number]
        try:
            product = _keep(
                world, workspace, directory, steps[: number + 1], product, target.commit, began_ns
            )
        except (OSError, Fault, RecursionError):  # Some of it cannot be read, or the disk is full.
            workspace.trash.take(directory)
            return


def _keep(
    world: World,
    workspace: Workspace,
    directory: Path,
    steps: Sequence[Hook],
    earlier: Product | None,
    commit: str,
    began_ns: int,
) -> Product:
    tree = workspace.tree
    before = workspace.listing
    # Python would take what was compiled from the target for a source of the same size and second.
    for name in listing.differences(before, listing.listed(tree)):
        if name.rpartition("/")[2] == "__pycache__":
            workspace.trash.take(tree / name)
    now = listing.listed(tree)
    touched = [
        name for name in listing.differences(before, now) if not paths.is_within(name, _NEVER_KEPT)
    ]
    displaced = [name for name in touched if listing.holds(before, name)]
    if earlier:
        displaced = [name for name in displaced if not paths.is_within(name, earlier.made)]
        displaced += earlier.displaced
        touched += earlier.made
        began_ns = earlier.began_ns
    made = [name for name in paths.outermost(touched) if listing.holds(now, name)]
    (directory / "files").mkdir(parents=True)
    products.copy(tree, directory / "files", made)
    for name in PRIVATE:
        (workspace.place / name).mkdir(mode=0o700, exist_ok=True)
    products.copy(workspace.place, directory, PRIVATE)

    globs = [glob for step in steps for glob in step.globs]
    git = plumbing.on_tree(world.require_git(), tree, workspace.directory / "index")
    product = Product(
        id=os.urandom(8).hex(),
        directory=str(directory),
        origin=str(tree),
        commit=commit,
        steps=len(steps),
        began_ns=began_ns,
        globs=globs,
        inputs=_inputs(tree, git.fields("ls-files", "-z"), steps, now),
        included=workspace.included,
        made=made,
        displaced=paths.outermost(displaced),
        is_ignored=not displaced and not _seen_by(git, made),
        mentions=moving.mentions(tree, made, steps),
    )
    notes.write(directory / "note", product)
    workspace.adopt(product, now)
    return product


def _seen_by(git: Git, made: Sequence[str]) -> bool:
    untracked = git.fields("ls-files", "-z", "-o", "--exclude-standard")
    return bool(paths.meeting(untracked, made))


def _inputs(tree: Path, tracked: Sequence[str], steps: Sequence[Hook], now: Folder) -> list[str]:
    globs = [glob for step in steps for glob in step.globs]
    # A step surely reads its own script, and a file that it is given.
    words = {os.path.normpath(word.rpartition("=")[2]) for step in steps for word in step.argv}
    found = sorted(words.intersection(tracked).union(covered(globs, tracked)))
    # A step reads an input through whatever links lead to it.
    for name in [*found, *globs]:
        with suppress(ValueError):
            real = str(Path(os.path.realpath(tree / name)).relative_to(tree))
            if real != name and listing.holds(now, real):
                found.append(real)
    return found
