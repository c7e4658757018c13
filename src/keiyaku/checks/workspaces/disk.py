"""The disk that workspaces and shared caches use, over all of the user's projects."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.git.private_place import HELD
from keiyaku.sandbox import caches, places
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held
from keiyaku.system.trash import Trash
from keiyaku.world import World

WORKSPACE = "workspaces"
CACHE = "package caches"
WORKERS_CACHE = "worktrees' package caches"
REPOSITORY = "runners' repositories"
_BLOCK = 512


class Holding(Struct, frozen=True):
    """Something that only saves time, and so can be evicted once nothing uses it."""

    kind: str
    path: Path
    lock: Path  # Whoever uses it holds this.
    last_used: float
    bytes: int


def holdings(home: Path) -> list[Holding]:
    """Oldest first."""
    found = [_holding(*place) for place in _places(home)]
    return sorted(found, key=lambda holding: holding.last_used)


def workspaces_of(world: World) -> list[Holding]:
    return [
        _holding(WORKSPACE, path, path.with_suffix(".lock"))
        for path in places.workspaces_of(world).glob("[0-9]*/")
    ]


def _holding(kind: str, path: Path, lock: Path) -> Holding:
    used = 0.0
    for each in (path, lock):  # Those who share a lock touch it.
        with suppress(FileNotFoundError):
            used = max(used, each.stat().st_mtime)
    return Holding(kind, path, lock, used, size_of(path))


def is_left_by_a_kill(workspace: Holding) -> bool:
    return (workspace.path / "busy").exists() and not is_held(workspace.lock)


def _places(home: Path) -> Iterator[tuple[str, Path, Path]]:
    for path in home.glob("workspaces/*/[0-9]*/"):
        yield WORKSPACE, path, path.with_suffix(".lock")
    for path in home.glob("caches/*/shared"):
        yield CACHE, path, caches.lock_of(path)
    for path in home.glob("caches/*/worktrees/*/"):
        yield WORKERS_CACHE, path, path
    for path in home.glob("runner/*/"):
        yield REPOSITORY, path, path.with_suffix(".lock")


def size_of(top: Path) -> int:
    size = 0
    pending = [str(top)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                size += entry.stat(follow_symlinks=False).st_blocks * _BLOCK
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return size


def _has_worktrees(home: Path, cache: Holding) -> bool:
    """What setup installed in a worktree may link into the cache."""
    worktrees = home / "worktrees" / cache.path.parent.name
    return any(worktrees.glob("[!.]*/.git")) or any(worktrees.glob(f"{HELD}*/*/.git"))


def evict(home: Path, holding: Holding, *, dry_run: bool = False) -> bool:
    """Remove it, unless it is in use. Returns whether it went, or would go."""
    if holding.kind == WORKERS_CACHE:  # It goes with its worktree, which may link into it.
        return False
    if holding.kind == CACHE and _has_worktrees(home, holding):
        return False
    lock = Lock(holding.lock)
    if not lock.try_acquire_now():
        return False
    trash = Trash(places.trash_of(home))
    try:
        if dry_run:
            return True
        try:
            trash.take(holding.path)
        except OSError:  # A full disk may have no room for the trash's own directory.
            remove_tree(holding.path)
    finally:
        lock.release()
    trash.empty()
    return True


def keep_within(home: Path, limit: int) -> list[Holding]:
    """Evict the oldest until the rest fit. Returns those that went."""
    Trash(places.trash_of(home)).empty()
    held = holdings(home)
    excess = sum(holding.bytes for holding in held) - limit
    evicted = []
    for holding in held:
        if excess > 0 and evict(home, holding):
            excess -= holding.bytes
            evicted.append(holding)
    return evicted
