"""What a worker needs of git's directory to commit in a contract's worktree, and no more."""

import os
from collections.abc import Iterator
from pathlib import Path

from keiyaku.git import lfs
from keiyaku.git.packing import pack_loose_objects
from keiyaku.sandbox.mounts import Mount
from keiyaku.system.files import remove_tree, write_atomically

REAL = Path("/run/keiyaku-git")
LINKS_THAT_A_LOCK_FOLLOWS = 5  # MAXDEPTH in git's lockfile.c.


def own_branch(git_dir: Path, admin: Path, slug: str) -> Iterator[Mount]:
    refs, logs = (git_dir / top / "heads/kei" / slug for top in ("refs", "logs/refs"))
    guarded = [git_dir / "objects/pack", git_dir / "objects/info"]
    for directory in (refs, logs, *guarded):
        directory.mkdir(parents=True, exist_ok=True)
    # Or `git gc` would remove the directory from under its mount. Git passes over such a name.
    write_atomically(refs / ".keep", b"")
    guarded += [admin / name for name in ("commondir", "gitdir", "config.worktree")]
    yield from (Mount("write", path) for path in (git_dir / "objects", admin, refs, logs))
    yield from (Mount("protect", path) for path in guarded)
    inbox = lfs.inbox(git_dir, admin.name)
    inbox.mkdir(parents=True, exist_ok=True)
    yield Mount("replace-writable", git_dir / "lfs", inbox)


def facade(git_dir: Path, place: Path, empty: Path) -> Iterator[Mount]:
    """A directory of the worker's own in the place of git's, with each real entry shown in it.

    Git locks `packed-refs` to delete any ref, CHERRY_PICK_HEAD included, so where it cannot make
    that lock no rebase ever ends. A mount of that file would go stale, so it is a chain of links,
    one longer than git follows when it decides where the lock goes.
    """
    pack_loose_objects(git_dir)
    own = place / "git"
    remove_tree(own)
    own.mkdir()
    chain = ["packed-refs", *(f".packed-refs-{n}" for n in range(LINKS_THAT_A_LOCK_FOLLOWS))]
    for link, target in zip(chain, [*chain[1:], f"{REAL}/packed-refs"], strict=True):
        (own / link).symlink_to(target)
    yield Mount("replace-writable", git_dir, own)
    for entry in git_dir.iterdir():
        if entry.name not in ("packed-refs", "objects") and entry.suffix != ".lock":
            yield Mount("protect", entry)
    yield Mount("replace", REAL, git_dir)
    yield Mount("mask", REAL / "keiyaku")
    yield Mount("replace", REAL / "config", empty)
    for name in ("modules", "keiyaku-modules"):  # Their configuration may hold a login too.
        if (git_dir / name).is_dir():
            yield Mount("mask", REAL / name)
    if (git_dir / "lfs").is_dir():
        yield _lend_lfs_objects(git_dir, place)


def _lend_lfs_objects(git_dir: Path, place: Path) -> Mount:
    """LFS looks for what its store lacks beside each of git's alternates."""
    alternates = git_dir / "objects/info/alternates"
    others = alternates.read_bytes() if alternates.exists() else b""
    write_atomically(place / "info/alternates", os.fsencode(f"{REAL}/objects\n") + others)
    return Mount("replace", alternates.parent, place / "info")
