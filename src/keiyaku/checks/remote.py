"""A run of a check as a parcel, so that another machine can make it."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku import executor, settings
from keiyaku.checks import runner_repository
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import Execution, execute_in_order
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces import products
from keiyaku.consent import store as consent_store
from keiyaku.executor import Parcel
from keiyaku.git import shallow, submodules
from keiyaku.git.checkout import stand_on, throwaway
from keiyaku.git.commits import private_commit
from keiyaku.git.run import Git
from keiyaku.settings import WorktreeHooks
from keiyaku.system import archives
from keiyaku.system.files import remove_tree
from keiyaku.world import World


class Order(Struct, frozen=True):
    fences: tuple[FenceRun, ...]
    hooks: WorktreeHooks
    base: Base | None = None
    refs: tuple[str, ...] = ()  # The branches that stand at the base.
    # Set if the runner may keep workspaces, and then the same for all of one project's orders.
    project: str = ""
    has_landed: bool = False  # The base holds only the target's code.


def execute_elsewhere(
    context: CheckContext,
    fences: Sequence[FenceRun],
    commit: str,
    hidden: Path | None,
    base: Base | None = None,
) -> list[Execution]:
    server = context.settings.temporal
    with Scratch(context.world).directory() as place:
        throwaway(context.world.require_git(), place / "tree", commit)
        order = Order(tuple(fences), context.settings.worktree)
        parcel = {"tree": archives.pack(place / "tree")}
        if base:
            refs = stand_on(place / "tree", commit, base.commit, base.branch, base.remote)
            order = replace(order, base=base, refs=tuple(refs))
            order = _with_project(context.world, order, place / "tree")
            parcel["base"] = shallow.pack(context.world.require_git(), base.commit, place)
        parcel["order"] = json.encode(order)
    if hidden:
        parcel["hidden"] = archives.pack(hidden)
    done = executor.submit(
        server, "check", f"check-{os.urandom(8).hex()}", work, parcel, context.cancelled
    )
    return json.decode(done["executions"], type=list[Execution])


def _with_project(world: World, order: Order, tree: Path) -> Order:
    """A submodule travels as plain files, and so the runner could not check out the base."""
    assert order.base
    if not products.reusable(order.hooks.create) or submodules.declared_in(tree):
        return order
    has_landed = order.base.landed(Git(world.require_git())) == order.base
    return replace(order, project=f"{socket.gethostname()} {world.name}", has_landed=has_landed)


def work(parcel: Parcel, cancelled: Callable[[], bool]) -> Parcel:
    order = json.decode(parcel["order"], type=Order)
    if order.project:
        return {"executions": json.encode(_work_in_a_workspace(order, parcel, cancelled))}
    with temporary_world(parcel["tree"]) as (world, commit):
        ordered = replace(settings.load(world), worktree=order.hooks)
        hidden = hidden_files(world, parcel)
        context = CheckContext(world, ordered, cancelled=cancelled, is_passing=True)
        if order.base:
            commit = _put_on_base(Git(world.root), commit, order, parcel["base"])
        done = execute_in_order(context, order.fences, commit, hidden_dir=hidden, base=order.base)
    return {"executions": json.encode(done)}


def _work_in_a_workspace(
    order: Order, parcel: Parcel, cancelled: Callable[[], bool]
) -> list[Execution]:
    base = order.base
    assert base
    with (
        runner_repository.lasting_world(World.at("/").home, order.project, base.commit) as world,
        Scratch(world).directory() as place,
    ):
        files = archives.unpack(parcel["tree"], place / "files")
        (place / "pack").write_bytes(parcel["base"])
        refs: Sequence[str] = ()
        if order.has_landed:
            refs = order.refs
        commit = runner_repository.receive(world, files, base, place / "pack", refs)
        hidden = None
        if "hidden" in parcel:
            hidden = archives.unpack(parcel["hidden"], place / "hidden")
        ordered = replace(settings.load(world), worktree=order.hooks)
        context = CheckContext(world, ordered, cancelled=cancelled)
        return execute_in_order(context, order.fences, commit, hidden_dir=hidden, base=base)


def _put_on_base(git: Git, commit: str, order: Order, pack: bytes) -> str:
    """Returns a commit with the same files, whose parent is the base."""
    assert order.base
    shallow.unpack(git.directory / ".git", order.base.commit, pack)
    for name in order.refs:
        git("update-ref", "--", name, order.base.commit)
    return private_commit(git, f"{commit}^{{tree}}", [order.base.commit], "The delivery")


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
