"""The links between a worktree and its repository, as gitrepository-layout(5) gives them.

`git worktree repair` would not do: it cannot bring back what was pruned, and in a copied
repository it takes the original's worktrees over.
"""

import os
from contextlib import suppress
from pathlib import Path

from keiyaku.git import plumbing, private_place, ref_files
from keiyaku.git.commits import resolve
from keiyaku.git.discover import linked_worktrees
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree
from keiyaku.system.files import write_atomically


def registered_at(worktree: Worktree) -> Path | None:
    """Where git believes the worktree's files to be."""
    return dict(linked_worktrees(worktree.git_dir)).get(worktree.admin)


def admin_named_by(directory: Path) -> Path | None:
    """The directory under `worktrees/` that the `.git` file in `directory` points to."""
    owner = private_place.owner(directory)
    if owner:  # A sandbox has it, and the file is put back when that ends.
        return owner[1]
    line = _text(directory / ".git")
    if not line:
        return None
    return (directory / line.removeprefix("gitdir: ")).resolve()


def is_on_its_branch(worktree: Worktree) -> bool:
    return ref_files.head_of(worktree.git_dir, worktree.admin) == f"ref: {worktree.branch}"


def last_logged(worktree: Worktree) -> str | None:
    """The last commit that the worktree was at. Its own reflog outlives its branch."""
    for line in reversed(_text(worktree.admin / "logs/HEAD").splitlines()):
        words = line.split(" ")  # The old id, the new id, and then who moved it and why.
        if len(words) < 2:
            continue
        commit = resolve(Git(worktree.git_dir), words[1])
        if commit:
            return commit
    return None


def link(worktree: Worktree) -> bool:
    """Make the worktree and its repository point to each other, and change no file of the work.

    Returns whether anything had to be repaired.
    """
    admin = worktree.admin
    path = worktree.path
    defaults = {"commondir": "../..", "HEAD": f"ref: {worktree.branch}"}
    wanted = {admin / name: line for name, line in defaults.items() if not _text(admin / name)}
    if registered_at(worktree) != path:
        wanted[admin / "gitdir"] = str(path / ".git")
    if admin_named_by(path) != admin:
        wanted[path / ".git"] = f"gitdir: {admin}"
    for file, line in wanted.items():
        write_atomically(file, os.fsencode(f"{line}\n"))
    if not (admin / "config.worktree").exists():
        write_atomically(admin / "config.worktree", b"")
    unindexed = not (admin / "index").exists()
    if unindexed:
        head = worktree.heads(worktree.branch)[0]
        git = plumbing.on_tree(worktree.git_dir, path, admin / "index")
        git("read-tree", head)
    return bool(wanted) or unindexed


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).removesuffix("\n")
    return ""
