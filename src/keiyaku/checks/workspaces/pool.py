"""Whether a run gets a workspace, and which."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from keiyaku.checks import included, priming, slots
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.fences import Ready
from keiyaku.checks.workspaces import disk, listing, preparing, products, tender
from keiyaku.checks.workspaces.workspace import Workspace
from keiyaku.git.run import Git
from keiyaku.sandbox import caches, places
from keiyaku.system.bounded import Cancelled
from keiyaku.system.locks import Lock

MOST_AHEAD = 4  # Any further workspace is prepared by the first run that needs it.


@contextmanager
def checkout(
    context: CheckContext,
    commit: str,
    base: Base,
    env: Mapping[str, str],
    scripts: Sequence[str],
    *,
    has_secrets: bool,
) -> Iterator[Ready]:
    """A workspace that is as a clean checkout of `commit` would be after its first steps."""
    world = context.world
    git = Git(world.require_git())
    hooks = context.settings.worktree.create
    files = included.fingerprints(world)
    keys = products.keys(world, hooks, context.tools, files)
    lock = _wait_for_one(context, keys)
    with _using(context, lock, has_secrets=has_secrets) as workspace:
        target = base.landed(git)
        if target and priming.is_due(context, workspace.directory, target, scripts):
            workspace.become(target.commit, target, files, None)
            priming.prime(
                context, workspace.directory, target, scripts, workspace.tree, workspace.place, env
            )
        product = products.best(git, workspace.shelf, keys, commit)
        if target and keys and not (product and product.steps == len(keys)):
            steps = preparing.unchanged_steps(git, hooks, target.commit, commit)
            preparing.prepare(context, workspace, target, keys[:steps], files, env)
            product = products.best(git, workspace.shelf, keys, commit)
        workspace.become(commit, base, files, product)
        if product:
            hooks = hooks[product.steps :]
        xml = None
        if not hooks:
            xml = [name for name in listing.files_in(workspace.listing) if name.endswith(".xml")]
        yield Ready(workspace.place, hooks, xml)
    if workspace.was_cold and target and (keys or tender.is_large(world)):
        tender.start(world, target, context.tools)


def warm(context: CheckContext, target: Base) -> None:
    """Prepare the workspaces that runs side by side will want. One that is in use is left."""
    world = context.world
    git = Git(world.require_git())
    env = {**os.environ, **context.tools}
    files = included.fingerprints(world)
    keys = products.keys(world, context.settings.worktree.create, context.tools, files)
    for directory in _directories(context)[:MOST_AHEAD]:
        product = products.best(git, directory / "products", keys[-1:], target.commit)
        if (directory / "note").exists() and (product or not keys):
            continue
        if not _has_room(context, directory):
            return
        lock = Lock(directory.with_suffix(".lock"))
        if not lock.try_acquire():
            continue
        with _using(context, lock, has_secrets=False) as workspace:
            preparing.prepare(context, workspace, target, keys, files, env)
            product = products.best(git, workspace.shelf, keys, target.commit)
            if keys and not (product and product.steps == len(keys)):
                return  # Setup fails on the target, and would in the next one too.
            if not workspace.was_cold:
                workspace.become(target.commit, target, files, product)


@contextmanager
def _using(context: CheckContext, lock: Lock, *, has_secrets: bool) -> Iterator[Workspace]:
    cache = caches.hold(context.world)  # What setup made may link into it.
    try:
        workspace = Workspace(context.world, lock.path.with_suffix(""))
        workspace.open()
        try:
            yield workspace
        finally:
            workspace.close(has_secrets=has_secrets)
    finally:
        cache.release()
        lock.release()


def _has_room(context: CheckContext, directory: Path) -> bool:
    """Whether preparing this workspace ahead would leave its project within half the limit."""
    if directory.exists():
        return True
    sizes = [disk.size_of(each) for each in directory.parent.glob("[0-9]*/")]
    return sum(sizes) + max(sizes, default=0) <= context.settings.cache_bytes // 2


def _directories(context: CheckContext) -> list[Path]:
    root = places.workspaces_of(context.world)
    return [root / str(number) for number in range(context.settings.parallel_checks)]


def _wait_for_one(context: CheckContext, keys: Sequence[str]) -> Lock:
    """There is one for each slot, so a run waits only while one is being prepared ahead."""

    def coldness(directory: Path) -> tuple[int, bool]:
        lacking = sum(not (directory / "products" / key).exists() for key in keys)
        return lacking, not directory.exists()

    while True:
        for directory in sorted(_directories(context), key=coldness):
            lock = Lock(directory.with_suffix(".lock"))
            if lock.try_acquire():
                return lock
        if context.cancelled():
            raise Cancelled
        time.sleep(slots.LOOK_SECONDS)
