"""Putting objects out of a worker's reach.

To commit, a worker must be able to write `objects/`, and so to delete the loose ones. Packs are
mounted read-only.
"""

import os
import re
from pathlib import Path

from keiyaku.git.run import Git
from keiyaku.system.locks import Lock

MOST_PACKS = 30  # At 50, the user's next commit would start a whole `git gc`.


def pack_loose_objects(git_dir: Path, *, prune: bool = True) -> None:
    """Without `prune`, the loose copies are left for the next call to remove."""
    objects, git = git_dir / "objects", Git(git_dir)
    with Lock(git_dir / "keiyaku" / "packing.lock"):
        # By listing and not by reachability, which one broken ref of a worker's would stop.
        loose = [
            fan + name
            for fan in os.listdir(objects)
            if len(fan) == 2 and (objects / fan).is_dir()
            for name in _names(objects / fan)
            if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", fan + name)
        ]
        if loose:
            _pack(git, objects, loose)
        if loose and prune:
            git("prune-packed", "--quiet")
            if sum(name.endswith(".pack") for name in _names(objects / "pack")) > MOST_PACKS:
                # This joins the small packs, and drops no object, reachable or not.
                git.attempt("repack", "-dnq", "--geometric=2", "--no-write-bitmap-index")


def _names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)
    except FileNotFoundError:  # Git's own housekeeping got there first.
        return []


def _pack(git: Git, objects: Path, ids: list[str]) -> None:
    """A corrupt object fails the whole pack, so halve the list until it is left out alone."""
    base = str(objects / "pack/pack")
    arguments = ("pack-objects", "--quiet", "--incremental", "--non-empty", base)
    failed = git.attempt(*arguments, stdin="".join(f"{id}\n" for id in ids))[0]
    if failed and len(ids) > 1:
        _pack(git, objects, ids[::2])
        _pack(git, objects, ids[1::2])
    elif failed and git.attempt("cat-file", "-p", ids[0])[0] == 0:
        git(*arguments, stdin=f"{ids[0]}\n")  # The object is sound, so the fault is real.
