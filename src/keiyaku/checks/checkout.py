"""The clean checkout in which a check runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.checks.workspaces import moving
from keiyaku.git.checkout import stand_on, throwaway
from keiyaku.settings import Hook
from keiyaku.world import World


def check_out(
    world: World, tree: Path, commit: str, directories: Sequence[Path], base: Base | None = None
) -> None:
    throwaway(world.require_git(), tree, commit)
    if base:
        stand_on(tree, commit, base.commit, base.branch, base.remote)
    for directory in directories:
        if not os.path.lexists(tree / directory):
            (tree / directory).mkdir(parents=True)
    setup.copy_included(world, tree)


def check_out_for_worker(
    world: World,
    tree: Path,
    commit: str,
    hooks: Sequence[Hook],
    tools: Mapping[str, str],
    base: Base | None = None,
) -> Sequence[Hook]:
    """Check out `commit`, with what setup is known to make of it. Returns the steps left to run."""
    with moving.shipping(world, hooks, tools, commit, tree) as shipment:
        check_out(world, tree, commit, (), base)
        return shipment.unpack()
