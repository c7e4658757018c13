"""Whose package cache a process writes.

Only the target's own code writes the cache that others read. Any other process starts from that
cache, and its writes go to a directory of its own, which is thrown away with its work.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.git.private_place import HELD
from keiyaku.sandbox import places
from keiyaku.sandbox.backends.base import Backend
from keiyaku.sandbox.model import Grant, Rule
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock
from keiyaku.world import World


class Cache(Struct, frozen=True):
    path: Path  # As the process sees it.
    own_store: Path
    rules: tuple[Rule, ...]


def choose(world: World, grant: Grant, backend: Backend) -> Cache:
    shared = places.shared_cache(world)
    store = _own_store(world, grant)
    for directory in (shared, store):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if grant.runs_target and not grant.sealed:
        return Cache(shared, store, (Rule("write", shared),))
    if backend.can_layer(store):
        return Cache(shared, store, (Rule("layer", shared, shared, store / "changes"),))
    own = store / "copy"
    if not own.exists():
        _copy(shared, own)
    # What setup installed may link into the shared cache, so that stays readable where it is.
    return Cache(own, store, (Rule("write", own), Rule("read", shared)))


def lock_of(shared: Path) -> Path:
    return shared.with_name(".shared.lock")


def hold(world: World) -> Lock:
    """Keep the shared cache from being evicted, until the lock is released."""
    shared = places.shared_cache(world)
    lock = Lock(lock_of(shared))
    lock.share()
    os.utime(lock.path)  # Eviction goes by this.
    return lock


def generation(world: World) -> str:
    """Changes when the shared cache is removed. What setup made may link into it."""
    mark = places.shared_cache(world) / ".generation"
    if not os.path.lexists(mark):
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # A link is made whole, or not at all.
            mark.symlink_to(os.urandom(8).hex())
    with suppress(OSError):
        return ascii(os.readlink(mark))
    return ""


def _own_store(world: World, grant: Grant) -> Path:
    """The workers of one contract share a store, which goes when their worktree does."""
    if grant.workdir.is_relative_to(world.worktrees) and grant.workdir in grant.writable:
        names = grant.workdir.relative_to(world.worktrees).parts
        slugs = [name for name in names if not name.startswith(HELD)]
        if slugs:
            return places.worktree_cache(world, slugs[0])
    return grant.place / "cache"


def _copy(shared: Path, own: Path) -> None:
    draft = own.with_name(f".{os.urandom(6).hex()}")
    try:
        try:
            shutil.copytree(shared, draft, symlinks=True)
        except shutil.Error:
            # The target's code changed it meanwhile. An empty cache is slower, but it is right.
            remove_tree(draft)
            draft.mkdir()
        with suppress(OSError):  # Another worker of the same contract made its copy first.
            draft.rename(own)
    finally:
        remove_tree(draft)
