"""The clean checkout in which a check runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.git.checkout import stand_on, throwaway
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
