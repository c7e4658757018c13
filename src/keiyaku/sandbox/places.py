"""Where sandboxes keep their files, in the user's Keiyaku home."""

from pathlib import Path

from keiyaku.git.private_place import HELD
from keiyaku.world import World

EXAMINERS = "exam-"  # How the names of their checkouts begin.


def place_of(world: World, worker: str) -> Path:
    """Holds a worker's mailbox, private home, temporary files and lasting state."""
    return world.home / "workers" / world.name / worker.rpartition("/")[2]


def state_of(world: World, worker: str) -> Path:
    return place_of(world, worker) / "state"


def reviews_of(world: World) -> Path:
    """Holds the reviewers' and the examiners' checkouts."""
    return world.home / "reviews" / world.name


def is_an_examiners(world: World, workdir: Path) -> bool:
    """Whoever works there must not see any work that has not landed."""
    if not workdir.name.startswith(EXAMINERS):
        return False
    return workdir.parent.resolve() == reviews_of(world).resolve()


def held_by(world: World, worker: str) -> Path:
    """Where the worktrees of the contracts that a worker binds go, so that it can write them."""
    return world.worktrees / f"{HELD}{worker.rpartition('/')[2]}"


def shared_cache(world: World) -> Path:
    """The package caches that every sandbox starts from. Only the target's code writes them."""
    return world.caches / "shared"


def workspaces_of(world: World) -> Path:
    """Holds the checkouts that are kept for checks, each with a lock beside it."""
    return world.home / "workspaces" / world.name


def trash_of(home: Path) -> Path:
    return home / "scratch/trash"


def worktree_cache(world: World, slug: str) -> Path:
    """What the workers in one contract's worktree have added to the shared cache."""
    return world.caches / "worktrees" / slug
