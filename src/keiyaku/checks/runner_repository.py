"""A runner's lasting repository for one project, so that it too can keep workspaces."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from keiyaku.checks.base import Base
from keiyaku.git import plumbing
from keiyaku.git.commits import private_commit
from keiyaku.git.run import Git
from keiyaku.system.digests import digest
from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.world import World


@contextmanager
def lasting_world(home: Path, project: str, sample_id: str) -> Iterator[World]:
    """It has objects and refs, and no files. It is not evicted while this lasts."""
    root = home / "runner" / digest(project)[:16]
    in_use = Lock(root.with_suffix(".lock"))
    in_use.share()
    try:
        os.utime(in_use.path)  # Eviction goes by this.
        with _writing(root):
            plumbing.init(root, sample_id)
        yield World(root, root / ".git", home)
    finally:
        in_use.release()


def receive(world: World, files: Path, base: Base, pack: Path, refs: Sequence[str]) -> str:
    """Returns a commit of `files` on the base, which `pack` holds. `refs` move to the base."""
    git_dir = world.require_git()
    git = Git(world.root)
    with _writing(world.root):
        git.read_file(pack, "unpack-objects", "-q")  # This skips those that are there already.
        shallow = git_dir / "shallow"
        commits = {base.commit}
        if shallow.exists():
            commits.update(shallow.read_text().split())
        write_atomically(shallow, "".join(f"{commit}\n" for commit in sorted(commits)).encode())
        for name in refs:
            git("update-ref", "--", name, base.commit)
    on_files = plumbing.on_tree(git_dir, files, pack.with_name("index"))
    on_files("add", "--all", "--force")
    return private_commit(git, on_files("write-tree"), [base.commit], "The delivery")


def _writing(root: Path) -> Lock:
    return Lock(root.with_suffix(".writing"))
