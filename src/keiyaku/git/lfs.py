"""Git LFS objects that confined workers made.

A worker that could write the repository's LFS store could empty it. So it writes a store of its
own, and what is sound in there is copied over before anything comes to depend on it.
"""

import os
import shutil
from pathlib import Path

from keiyaku.system.files import sha256_of


def inbox(git_dir: Path, worktree_name: str) -> Path:
    """The LFS store that a worker in this worktree may write."""
    return git_dir / "keiyaku" / "lfs" / worktree_name


def collect(git_dir: Path) -> None:
    """Copy the sound objects of every inbox into the repository's own store."""
    # Every inbox is read, because a worker that holds several worktrees has one store for them all.
    for made in git_dir.glob(f"keiyaku/lfs/*/objects/??/??/{'?' * 64}"):
        oid = made.name
        kept = git_dir / "lfs/objects" / oid[:2] / oid[2:4] / oid
        if not kept.exists() and made.is_file() and made.resolve() == made:
            _copy_if_sound(made, kept)


def _copy_if_sound(made: Path, kept: Path) -> None:
    # The copy is what gets hashed, since the worker may still be writing.
    partial = made.parents[4] / f".{os.urandom(6).hex()}.partial"
    try:
        shutil.copyfile(made, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        if sha256_of(partial) == kept.name:
            kept.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(kept)
    finally:
        partial.unlink(missing_ok=True)
