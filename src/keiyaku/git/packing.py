"""Putting objects out of a worker's reach.

To commit, a worker must be able to write `objects/`, and so to delete the loose ones. Packs are
mounted read-only.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from keiyaku.git.run import Git
from keiyaku.system.locks import Lock

MOST_PACKS = 30  # At 50, the user's next commit would start a whole `git gc`.


def pack_loose_objects(git_dir: Path) -> None:
    objects = git_dir / "objects"
    with Lock(git_dir / "keiyaku" / "packing.lock"):
        loose = _loose_ids(objects)
        if not loose:
            return
        # `git prune-packed` would remove empty directories too, and so fail any other git that
        # has just made one and is about to write an object there.
        for id in _pack(Git(git_dir), objects, loose):
            with suppress(OSError):  # A loose copy that stays does no harm.
                (objects / id[:2] / id[2:]).unlink()
        packs = [name for name in _names(objects / "pack") if name.endswith(".pack")]
        if len(packs) > MOST_PACKS:
            _join_packs(git_dir)


def _loose_ids(objects: Path) -> list[str]:
    """List the directories, since one broken ref of a worker's would stop a walk from the refs."""
    ids = []
    for prefix in os.listdir(objects):
        directory = objects / prefix
        if len(prefix) != 2 or not directory.is_dir() or directory.is_symlink():
            continue
        for name in _names(directory):
            if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", prefix + name):
                ids.append(prefix + name)
    return ids


def _names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)
    except FileNotFoundError:  # Git's own housekeeping got there first.
        return []


def _pack(git: Git, objects: Path, ids: list[str]) -> list[str]:
    """The ids that are now in a pack. A corrupt object fails the whole pack, so halve the list
    until it is left out alone."""
    base = str(objects / "pack/pack")
    arguments = ("pack-objects", "--quiet", "--incremental", "--non-empty", base)
    if git.attempt(*arguments, stdin="".join(f"{id}\n" for id in ids)).code == 0:
        return ids
    if len(ids) > 1:
        return _pack(git, objects, ids[::2]) + _pack(git, objects, ids[1::2])
    if git.attempt("cat-file", "-p", ids[0]).code:
        return []
    git(*arguments, stdin=f"{ids[0]}\n")  # The object is sound, so the fault is real.
    return ids


def _join_packs(git_dir: Path) -> None:
    """Join small packs into larger ones, and drop no object, reachable or not.

    `repack -d` ends by pruning loose objects, so it is shown a directory with the packs alone.
    """
    view = git_dir / "keiyaku" / "packs-only"
    view.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (view / "pack").symlink_to("../../objects/pack")
    git = Git(git_dir, GIT_OBJECT_DIRECTORY=str(view))
    git.attempt("repack", "-dnq", "--geometric=2", "--no-write-bitmap-index")
