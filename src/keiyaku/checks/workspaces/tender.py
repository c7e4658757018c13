"""When workspaces are worth having, and starting the process that tends them between runs."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import json

from keiyaku.checks import included
from keiyaku.checks.base import Base
from keiyaku.sandbox import places
from keiyaku.settings import Settings
from keiyaku.system import background
from keiyaku.system.text import MIB
from keiyaku.world import World

PROCESS = "keiyaku.processes.tender"
MANY_FILES = 1000
MANY_BYTES = 16 * MIB
MEASURE_SECONDS = 3600


def is_worth_it(world: World, settings: Settings) -> bool:
    """In a small project with no setup to save, a fresh checkout is just as quick."""
    hooks = settings.worktree.create
    if hooks and hooks[0].globs:
        return True
    # Go's build cache knows a package by its path, so it needs one that lasts.
    # Cargo's downloads are fetched for the shared cache in a workspace.
    if any((world.root / name).exists() for name in ("go.mod", "go.work", "Cargo.toml")):
        return True
    return is_large(world)


def is_large(world: World) -> bool:
    with suppress(OSError), (world.require_git() / "index").open("rb") as index:
        # The header of git's index ends with the number of its entries.
        if int.from_bytes(index.read(12)[8:]) >= MANY_FILES:
            return True
    sizes = included.sizes(world)
    return len(sizes) >= MANY_FILES or sum(sizes) >= MANY_BYTES


def start(world: World, target: Base | None = None, tools: Mapping[str, str] = {}) -> None:
    """Have it prepare workspaces for `target`, if one is given, and then keep to the limit."""
    order = json.encode(target).decode()
    arguments = [*world.arguments, order, *(f"{name}={value}" for name, value in tools.items())]
    background.spawn_detached(PROCESS, arguments, places.workspaces_of(world) / "log")


def start_if_due(world: World) -> None:
    """Caches grow even where no workspace is ever made, so they are measured now and then."""
    mark = world.home / "scratch/measured"
    try:
        if time.time() - mark.stat().st_mtime < MEASURE_SECONDS:
            return
    except FileNotFoundError:  # The home is new.
        mark.touch()
        return
    os.utime(mark)
    start(world)
