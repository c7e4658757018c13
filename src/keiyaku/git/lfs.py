"""Git LFS: the objects that confined workers made, and the server that a delivery may name.

A worker that could write the repository's LFS store could empty it. So it writes a store of its
own, and what is sound in there is copied over before anything comes to depend on it.
"""

import os
from contextlib import suppress
from pathlib import Path

from keiyaku.git.untrusted import Untrusted
from keiyaku.system.files import remove_tree, sha256_of
from keiyaku.system.patterns import lazy_pattern

_OBJECT_ID = lazy_pattern("[0-9a-f]{64}")


def collect(git_dir: Path, source: Untrusted, store: str) -> None:
    """Copy the sound objects beneath `store` into the repository's own store."""
    for name in source.files(store):
        oid = name.rpartition("/")[2]
        kept = git_dir / "lfs/objects" / oid[:2] / oid[2:4] / oid
        if _OBJECT_ID.fullmatch(oid) and not kept.exists():
            _copy_if_sound(source, name, kept)


def collect_inbox(git_dir: Path, worktree_name: str) -> None:
    """Workers of Keiyaku's first release left their objects in its state."""
    inbox = git_dir / "keiyaku/lfs" / worktree_name
    if inbox.exists():
        collect(git_dir, Untrusted(inbox), "objects")
        remove_tree(inbox)


def _copy_if_sound(source: Untrusted, name: str, kept: Path) -> None:
    # The copy is what gets hashed, since the worker may still be writing.
    partial = kept.parents[3] / "tmp" / f"{os.urandom(6).hex()}.partial"
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with suppress(FileNotFoundError, PermissionError):
            source.copy_out(name, partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            if sha256_of(partial) == kept.name:
                kept.parent.mkdir(parents=True, exist_ok=True)
                partial.replace(kept)
    finally:
        partial.unlink(missing_ok=True)
