"""Workers of a World that was moved or copied. Their directories follow; their rights stay."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from keiyaku.akuma.model.records import Birth
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused
from keiyaku.world import World


def require_own_directories(world: World, birth: Birth) -> None:
    """Refuse to let a worker of a copied World write in the original."""
    original = world.original
    if original is None:
        return
    root = Path(os.fsdecode(original.root))
    home = Path(os.fsdecode(original.home))
    theirs = (root, home / "worktrees" / original.name)
    for path in map(Path, (birth.workdir, *birth.writable)):
        in_original = any(path.is_relative_to(directory) for directory in theirs)
        if in_original and not path.is_relative_to(world.root):
            message = f"{path} belongs to {root}, of which this is a copy"
            raise Refused("copied", message, "give the copy its own with: keiyaku reconcile")


def follow(store: WorkerStore, moves: Mapping[Path, Path]) -> list[str]:
    """Point workers at where their directories went, and say which workers those were."""
    deepest_first = sorted(moves, key=lambda old: len(old.parts), reverse=True)

    def moved(directory: str) -> str:
        path = Path(directory)
        for old in deepest_first:
            if path.is_relative_to(old):
                return str(moves[old] / path.relative_to(old))
        return directory

    followed = []
    for worker in store.all_workers():
        was = worker.birth
        now = replace(was, workdir=moved(was.workdir), writable=tuple(map(moved, was.writable)))
        if now != was:
            store.set_birth(worker.id, now)
            followed.append(worker.id)
    return followed
