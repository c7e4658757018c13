"""Seeing that a check or a worker imports the tree under test, wherever its environment points.

An editable install, a PYTHONPATH or an npm link names the main checkout or a worktree. Under
bubblewrap those directories show the tree's files, and of their own only tools and ignored data.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from keiyaku import settings
from keiyaku.checks import pointers
from keiyaku.git.discover import linked_worktrees
from keiyaku.git.run import Git
from keiyaku.sandbox import credentials
from keiyaku.sandbox.model import Grant, Needs, Rule
from keiyaku.sandbox.places import reviews_of
from keiyaku.system.files import write_atomically
from keiyaku.world import World

_NAMING_TOOLS = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "NODE_PATH")
# Ignored by git, but made from the main checkout's code.
_BUILT = ("build", "dist", "lib", "out", "target", "__pycache__")
_MODULES = (".py", ".pyc", ".so")


def for_worker(
    world: World, grant: Grant, env: Mapping[str, str], hook: Path, can_remap: bool
) -> Needs:
    """For one in a contract's worktree or a reviewer's checkout. `hook` is a directory to fill.

    A worker goes on seeing the user's checkouts as they are, unless it would load code from them.
    """
    tree = _our_checkout(world, grant.workdir)
    if not tree:
        return Needs()
    checkouts = []
    for checkout in _checkouts(world):
        if checkout.is_relative_to(world.worktrees):
            continue
        outside = [path for path in grant.writable if not path.is_relative_to(world.home)]
        if any(path.is_relative_to(checkout) or checkout.is_relative_to(path) for path in outside):
            continue  # It is meant to work there too.
        if pointers.lead_into(checkout, tree, env):
            checkouts.append(checkout)
    if not checkouts:
        return Needs()
    found = []
    if can_remap:
        found = list(_rules_for(checkouts, world, tree, env))
    # The rules link only the names that exist now, so Python is told as well.
    return Needs(rules=found, env=_python_hook(hook, checkouts, tree, env))


def _our_checkout(world: World, directory: Path) -> Path | None:
    for top in (world.worktrees, reviews_of(world)):
        for path in (*reversed(directory.parents), directory):
            if top in path.parents and os.path.lexists(path / ".git"):
                return path
    return None


def rules(world: World, tree: Path, env: Mapping[str, str]) -> Iterator[Rule]:
    return _rules_for(_checkouts(world), world, tree, env)


def _rules_for(
    checkouts: Sequence[Path], world: World, tree: Path, env: Mapping[str, str]
) -> Iterator[Rule]:
    opened = settings.openings(world)
    named = [*pointers.paths_in(env, *_NAMING_TOOLS), Path(sys.prefix).resolve()]
    granted = {Path(path).expanduser().resolve() for path in (*opened.readable, *opened.writable)}
    in_use = [*named, *pointers.paths_in(env, "PYTHONPATH")]
    for checkout in checkouts:
        if any(home.is_relative_to(checkout) for home in credentials.homes(env)):
            continue
        kept = set(filter(None, (_tool(checkout, path, tree) for path in named)))
        kept |= {path for path in granted if checkout in path.parents}
        if checkout == world.root:
            kept |= {checkout / ".git", world.project, *_ignored(world, tree)}
            kept |= {path for path in (world.home, world.require_git()) if checkout in path.parents}
        elif not kept and checkout.is_relative_to(world.worktrees):
            yield Rule("link", checkout, tree)
            continue
        elif not any(path.is_relative_to(checkout) for path in in_use):
            continue
        yield from _stand_in(checkout, tree, kept)


def variables(world: World, tree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Where paths cannot be remapped, Python is asked to turn its own to the tree."""
    return _python_hook(tree.with_name("imports"), _checkouts(world), tree, env)


def _python_hook(
    hook: Path, checkouts: Sequence[Path], tree: Path, env: Mapping[str, str]
) -> dict[str, str]:
    source = Path(__file__).with_name("redirect_hook.py").read_bytes()
    write_atomically(hook / "sitecustomize.py", source, durable=False)
    inner_first = sorted(checkouts, reverse=True)
    paths = b"\0".join(map(bytes, [tree, *inner_first]))
    write_atomically(hook / "paths", paths, durable=False)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(hook), env.get("PYTHONPATH")]))}


def _checkouts(world: World) -> list[Path]:
    linked = (path for _, path in linked_worktrees(world.require_git()) if path.is_dir())
    return [world.root, *linked]


def _is_installed(path: Path) -> bool:
    if path.name == "node_modules" or path.suffix == ".egg-info":
        return True
    return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _tool(checkout: Path, path: Path, tree: Path) -> Path | None:
    """The part of `checkout` that must stay for the programs at `path` to work."""
    if checkout not in path.parents:
        return None
    steps = [step for step in (*reversed(path.parents), path) if checkout in step.parents]
    absent = (step for step in steps if not os.path.lexists(tree / step.relative_to(checkout)))
    return next(filter(_is_installed, steps), None) or next(absent, None)


def _ignored(world: World, tree: Path) -> Iterator[Path]:
    root = world.root
    for name in Git(world.root).fields("ls-files", "-zoi", "--exclude-standard", "--directory"):
        path = root / name
        data = path.parent == root and path.name not in _BUILT and path.suffix not in _MODULES
        if _is_installed(path) or (data and not os.path.lexists(tree / name)):
            yield path
    yield from root.glob("build/__editable__.*")  # Setuptools' strict mode: links to the sources.


def _stand_in(directory: Path, tree: Path, kept: set[Path]) -> Iterator[Rule]:
    """Links, since a mount would follow a delivered link to whatever the sandbox hides."""
    yield Rule("hide", directory)
    outermost = {path for path in kept if kept.isdisjoint(path.parents)}
    on_the_way = {above for path in outermost for above in path.parents}
    for path in outermost:
        if path.is_symlink():
            yield Rule("link", path, path.readlink())
        else:
            yield Rule("read", path)
    for above in (path for path in on_the_way | {directory} if path.is_relative_to(directory)):
        twin = tree / above.relative_to(directory)
        if twin.is_dir() and twin.resolve() == twin:
            for name in os.listdir(twin):
                if above / name not in outermost and above / name not in on_the_way:
                    yield Rule("link", above / name, twin / name)
