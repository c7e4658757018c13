"""Filling the shared cache for Go and cargo, which download and compile as a check runs.

Only the target's code may write that cache, and in ordinary use no check ever runs on the target:
its results come from its last landing. So we build the target's code ourselves, and run none of it.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.git.commits import changes
from keiyaku.git.run import Git, GitError
from keiyaku.sandbox import caches, modes
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site
from keiyaku.system import notes
from keiyaku.system.digests import digest

TIMEOUT = 15 * 60
MANY_SOURCES = 20  # Once the target has changed so many, much of the cache is out of date.
_MANIFESTS = ("go.mod", "go.sum", "go.work", "Cargo.toml", "Cargo.lock")
# Each of these makes Go compile everything in another way.
_GO_FLAGS = r"(?<!\S)-(?:race|trimpath|cover|covermode[= ]\w+|tags[= ][\w,]+)(?!\S)"


class Primed(Struct, frozen=True):
    commit: str


def is_due(context: CheckContext, directory: Path, target: Base, scripts: Sequence[str]) -> bool:
    """`directory` keeps the notes on what has been done for checkouts at one path."""
    if not _commands(context, scripts):
        return False
    last = notes.read(_note(context, directory, scripts), Primed)
    if not last:
        return True
    if last.commit == target.commit:
        return False
    try:
        changed = changes(Git(context.world.require_git()), last.commit, target.commit)
    except GitError:
        return True
    names = [change.path.rpartition("/")[2] for change in changed]
    if any(name in _MANIFESTS for name in names):
        return True
    return sum(name.endswith(".go") for name in names) >= MANY_SOURCES


def prime(
    context: CheckContext,
    directory: Path,
    target: Base,
    scripts: Sequence[str],
    tree: Path,
    place: Path,
    env: Mapping[str, str],
) -> None:
    """`tree` holds the target's code. If this fails, checks are only slower."""
    grant = Grant(workdir=tree, writable=[tree], place=place, runs_target=True)
    with Site(context.world, grant, env) as site:
        for command in _commands(context, scripts):
            context.progress(f"filling the shared cache: {' '.join(command)}")
            site.run(command, TIMEOUT, context.cancelled)
    notes.write(_note(context, directory, scripts), Primed(target.commit))


def _note(context: CheckContext, directory: Path, scripts: Sequence[str]) -> Path:
    tools = ascii(sorted(context.tools.items()))
    key = digest(_commands(context, scripts), tools, caches.generation(context.world))
    return directory / "primed" / key[:32]


def _commands(context: CheckContext, scripts: Sequence[str]) -> list[list[str]]:
    root = context.world.root
    path = context.tools.get("PATH")
    found = []
    is_go = (root / "go.mod").exists() or (root / "go.work").exists()
    if is_go and shutil.which("go", path=path):
        flags = {flag.replace(" ", "=") for flag in re.findall(_GO_FLAGS, "\n".join(scripts))}
        # This builds and vets every test, and starts `true` in its place.
        found.append(["go", "test", *sorted(flags), "-exec=true", "./..."])
    if _has_crates(root / "Cargo.lock") and shutil.which("cargo", path=path):
        found.append(["cargo", "fetch"])
    if found and modes.mode(context.world) == "confined":  # Otherwise they use the user's own.
        return found
    return []


def _has_crates(lock: Path) -> bool:
    """Whether the project has any to download. A library may keep no lock file."""
    if lock.is_file():
        return b"\nsource = " in lock.read_bytes()
    manifest = lock.with_name("Cargo.toml")
    return manifest.is_file() and b"dependencies" in manifest.read_bytes()
