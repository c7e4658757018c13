"""The clean checkout in which a check runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from keiyaku.checks import setup
from keiyaku.git.checkout import throwaway
from keiyaku.world import World


def check_out(world: World, tree: Path, commit: str, directories: Sequence[Path]) -> None:
    throwaway(world.require_git(), tree, commit)
    for directory in directories:
        if not os.path.lexists(tree / directory):
            (tree / directory).mkdir(parents=True)
    setup.copy_included(world, tree)
