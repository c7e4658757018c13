"""The disk that workspaces and shared caches use, over all of the user's projects."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.sandbox import caches, places
from keiyaku.system.locks import Lock
from keiyaku.system.trash import Trash

WORKSPACE = "workspaces"
CACHE = "package caches"
_BLOCK = 512


class Holding(Struct, frozen=True):
    """Something that only saves time, and so can be evicted."""

    kind: str
    path: Path
    lock: Path  # Whoever uses it holds this.
    last_used: float
    bytes: int


def holdings(home: Path) -> list[Holding]:
    """Oldest first."""
    found = []
    for kind, path, lock in _places(home):
        with suppress(FileNotFoundError):
            used = path.stat().st_mtime
            if lock.exists():  # A cache's users touch it.
                used = max(used, lock.stat().st_mtime)
            found.append(Holding(kind, path, lock, used, size_of(path)))
    return sorted(found, key=lambda holding: holding.last_used)


def _places(home: Path) -> Iterator[tuple[str, Path, Path]]:
    for path in home.glob("workspaces/*/[0-9]*/"):
        yield WORKSPACE, path, path.with_suffix(".lock")
    for path in home.glob("caches/*/shared"):
        yield CACHE, path, caches.lock_of(path)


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
    return any((home / "worktrees" / cache.path.parent.name).glob("[!.]*/.git"))


def evict(home: Path, holding: Holding, *, dry_run: bool = False) -> bool:
    """Remove it, unless it is in use. Returns whether it went, or would go."""
    if holding.kind == CACHE and _has_worktrees(home, holding):
        return False
    lock = Lock(holding.lock)
    if not lock.try_acquire_now():
        return False
    trash = Trash(places.trash_of(home))
    try:
        if dry_run:
            return True
        trash.take(holding.path)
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
