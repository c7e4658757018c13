"""Prepares workspaces ahead of the runs that will want them, and keeps the disk to its limit."""

import os
import sys

from msgspec import json

from keiyaku import settings
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces import disk, pool
from keiyaku.sandbox import places
from keiyaku.system import crashes
from keiyaku.system.locks import Lock
from keiyaku.world import World


def main(root: str, git_dir: str, home: str, order: str, *tools: str) -> None:
    crashes.report_uncaught()
    os.nice(10)
    world = World.from_arguments(root, git_dir, home)
    target = json.decode(order, type=Base | None)
    # One that waits here mostly finds its work done.
    with Lock(places.workspaces_of(world) / "tender"):
        chosen = settings.load(world)
        if target:
            variables = dict(tool.split("=", 1) for tool in tools)
            with Scratch(world).directory():  # While there is one, `clean` leaves the caches.
                pool.warm(CheckContext(world, chosen, variables), target)
        disk.keep_within(world.home, chosen.cache_bytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
