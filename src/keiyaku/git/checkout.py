"""Throwaway checkouts, and the untracked files that are copied into a checkout."""

import os
import shutil
from pathlib import Path

from keiyaku.git import config, plumbing, ref_files, submodules
from keiyaku.git.run import Git


def throwaway(git_dir: Path, directory: Path, commit: str) -> None:
    """Check out `commit` and its submodules in a repository of its own.

    What runs there cannot touch our refs, and removing the directory cleans up everything.
    """
    plumbing.check_out_borrowing(git_dir, directory, commit, Git(git_dir))
    _make_like(git_dir, directory / ".git")
    submodules.fill(git_dir, directory, commit, trusted="HEAD")


def _make_like(git_dir: Path, own: Path) -> None:
    """Checks compare with branches, and need the filters and line endings of the repository."""
    (own / "packed-refs").write_bytes(ref_files.as_packed(ref_files.shared_refs(git_dir)))
    settings = config.for_another_directory(config.read(Git(git_dir)))
    # With a path of the user's for hooks, installing some would be refused.
    settings = [each for each in settings if each.key != "core.hookspath"]
    with (own / "config").open("ab") as file:
        file.write(config.harmless_text(settings))
    for name in ("info/exclude", "info/attributes"):
        if (git_dir / name).is_file():
            (own / "info").mkdir(exist_ok=True)
            shutil.copyfile(git_dir / name, own / name)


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
