"""What workers, checks, setup commands and jobs may touch. One policy serves them all."""

from pathlib import Path
from typing import Literal

from keiyaku import settings
from keiyaku.sandbox import bubblewrap
from keiyaku.world import World

HOW_TO_CONFINE = (
    "install bubblewrap (apt install bubblewrap, or dnf install bubblewrap); or, to run agents "
    'unattended and unconfined, put "sandbox": "off" in $KEIYAKU_HOME/settings.json'
)


def mode(world: World) -> Literal["confined", "guarded", "open"]:
    if settings.sandbox(world) == "off":
        return "open"
    return "guarded" if bubblewrap.obstacle() else "confined"


def label(mode: str) -> str:
    """As receipts say it."""
    return "confined" if mode == "confined" else "unconfined"


def place_of(world: World, worker: str) -> Path:
    """Holds a worker's mailbox, temporary files and lasting state."""
    return world.home / "workers" / world.name / worker.rpartition("/")[2]


def state_of(world: World, worker: str) -> Path:
    return place_of(world, worker) / "state"


def reviews_of(world: World) -> Path:
    """Holds the reviewers' checkouts. A sandbox shows none of them but its own."""
    return world.home / "reviews" / world.name


def held_by(world: World, worker: str) -> Path:
    """Where the worktrees of the contracts that a worker binds go, so that it can write them."""
    return world.worktrees / f"by.{worker.rpartition('/')[2]}"
