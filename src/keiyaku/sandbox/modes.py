"""Whether a worker's code runs confined, runs unconfined, or does not run."""

from collections.abc import Iterable
from pathlib import Path

from keiyaku import settings
from keiyaku.errors import Refused
from keiyaku.sandbox.backends import registry
from keiyaku.sandbox.backends.base import Backend
from keiyaku.sandbox.model import Mode
from keiyaku.sandbox.places import reviews_of
from keiyaku.world import World

HOW_TO_CONFINE = (
    'leave "sandbox" out of $KEIYAKU_HOME/settings.json to use Keiyaku\'s own sandbox; or, to run '
    'agents unattended and unconfined, put "sandbox": "off" there'
)


def mode(world: World) -> Mode:
    """What the user's settings ask for. Whether it can be had is for `require` to say."""
    chosen = settings.sandbox(world)
    if chosen == "off":
        return "open"
    if chosen == "ask":
        return "guarded"
    return "confined"


def label(mode: str) -> str:
    """As receipts say it."""
    if mode == "confined":
        return "confined"
    return "unconfined"


def require(world: World) -> None:
    """Refuse now if a worker's code would have to be confined, and cannot be."""
    if mode(world) == "confined":
        working_backend(world)


def working_backend(world: World) -> Backend:
    backend = registry.first_working()
    if backend:
        return backend
    reasons = "; ".join(registry.obstacles())
    hint = (
        "install bubblewrap, or use Linux 6.2 or newer with Landlock turned on; or choose in "
        f"{world.home / 'settings.json'}:\n"
        '"sandbox": "ask" runs checks unconfined, and has agents use their own sandbox or ask\n'
        '"sandbox": "off" runs everything unattended and unconfined'
    )
    message = f"no sandbox works on this machine, so a worker's code is not run: {reasons}"
    raise Refused("no-sandbox", message, hint)


def require_guardable(world: World, writable: Iterable[Path]) -> None:
    """Refuse directories that could not be written without opening git's or our own files too."""
    backend = working_backend(world)
    if backend.can_remap:
        return
    ours = [world.state, world.project, world.home]
    reviews = reviews_of(world).resolve()  # Those checkouts are thrown away, with their `.git`.
    for directory in writable:
        if directory.is_relative_to(world.worktrees) or reviews in directory.parents:
            continue
        inside = [path for path in ours if path.is_relative_to(directory)]
        if (directory / ".git").exists():
            inside.insert(0, directory / ".git")
        if inside:
            message = f"{backend.name} cannot open {directory} for writing and guard {inside[0]}"
            hint = (
                "add --readonly; or bind a contract, and name its worktree with --workdir; "
                "or use bubblewrap, which can"
            )
            raise Refused("cannot-confine", message, hint)
