"""Throwaway checkouts, and the untracked files that are copied into a checkout."""

import os
import shutil
from pathlib import Path

from keiyaku.git import plumbing, submodules
from keiyaku.git.run import Git


def throwaway(git_dir: Path, directory: Path, commit: str) -> None:
    """Check out `commit` and its submodules in a repository of its own.

    What runs there cannot touch our refs, and removing the directory cleans up everything.
    """
    plumbing.check_out_borrowing(git_dir, directory, commit, Git(git_dir))
    submodules.fill(git_dir, directory, commit, trusted="HEAD")


def untracked(directory: Path, patterns: Path) -> list[str]:
    """The untracked files that a gitignore-style file names."""
    if not patterns.is_file():
        return []
    names = Git(directory).fields("ls-files", "-z", "-o", "-i", f"--exclude-from={patterns}")
    return [name for name in names if not name.endswith("/")]


def copy_untracked(source: Path, patterns: Path, destination: Path) -> tuple[str, ...]:
    """Copy the untracked files that `patterns` names, and return the names of those copied."""
    copied = []
    for name in untracked(source, patterns):
        copy = destination / name
        if os.path.lexists(copy):
            continue
        # A link in the delivered work must not lead the copy out of the checkout.
        if copy.resolve() != destination.resolve() / name:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, copy, follow_symlinks=(source / name).is_file())
        copied.append(name)
    return tuple(copied)
