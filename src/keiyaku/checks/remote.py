"""A run of a check as a parcel, so that another machine can make it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku import executor, settings
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import Execution, execute
from keiyaku.checks.model import Check
from keiyaku.checks.scratch import Scratch
from keiyaku.consent import store as consent_store
from keiyaku.executor import Parcel
from keiyaku.git.checkout import throwaway
from keiyaku.git.commits import private_commit
from keiyaku.git.run import Git
from keiyaku.settings import WorktreeHooks
from keiyaku.system import archives
from keiyaku.system.files import remove_tree
from keiyaku.world import World


class Order(Struct, frozen=True):
    check: Check
    hooks: WorktreeHooks
    lenient: bool


def execute_elsewhere(
    context: CheckContext, check: Check, commit: str, hidden: Path | None, lenient: bool
) -> Execution:
    server = context.settings.temporal
    with Scratch(context.world).directory() as place:
        throwaway(context.world.require_git(), place / "tree", commit)
        order = Order(check, context.settings.worktree, lenient)
        parcel = {"order": json.encode(order), "tree": archives.pack(place / "tree")}
    if hidden:
        parcel["hidden"] = archives.pack(hidden)
    done = executor.submit(
        server, "check", f"check-{os.urandom(8).hex()}", work, parcel, context.cancelled
    )
    return json.decode(done["execution"], type=Execution)


def work(parcel: Parcel, cancelled: Callable[[], bool]) -> Parcel:
    order = json.decode(parcel["order"], type=Order)
    with temporary_world(parcel["tree"]) as (world, commit):
        ordered = replace(settings.load(world), worktree=order.hooks)
        hidden = hidden_files(world, parcel)
        context = CheckContext(world, ordered, cancelled=cancelled)
        done = execute(context, order.check, commit, hidden_dir=hidden, lenient=order.lenient)
    return {"execution": json.encode(done)}


def hidden_files(world: World, parcel: Parcel) -> Path | None:
    if "hidden" not in parcel:
        return None
    return archives.unpack(parcel["hidden"], world.state / "hidden")


@contextmanager
def temporary_world(files: bytes) -> Iterator[tuple[World, str]]:
    """A repository with one commit of these files, out of every other sandbox's sight."""
    home = World.at("/").home
    (home / "scratch").mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="passing-", dir=home / "scratch") as place:
        git = Git(archives.unpack(files, Path(place, "work")))
        git("init", "--quiet", "--template=", "--initial-branch=main")
        git("add", "--all", "--force")
        commit = private_commit(git, git("write-tree"), [], "Begin")
        git("update-ref", "HEAD", commit)
        world = World(git.directory, git.directory / ".git", home)
        try:
            yield world, commit
        finally:
            consent_store.forget(world)
            for kind in ("workers", "caches", "scratch", "worktrees"):
                remove_tree(home / kind / world.name)
