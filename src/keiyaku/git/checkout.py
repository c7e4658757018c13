"""Filling a directory with a commit's files, and throwaway checkouts."""

import os
import shutil
from pathlib import Path

from keiyaku.git.commits import refs
from keiyaku.git.run import Git

# The main checkout may be sparse, or split its index. Ours never are.
_WHOLE = {
    "core.sparseCheckout": "false",
    "index.sparse": "false",
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
}


def on_tree(git_dir: Path, directory: Path, index: Path) -> Git:
    """Git on the files in `directory`, taking no configuration from anything inside it."""
    git = Git(directory, GIT_DIR=str(git_dir), GIT_WORK_TREE=".", GIT_INDEX_FILE=str(index))
    return git.configured(_WHOLE)


def fill(git_dir: Path, directory: Path, index: Path, commit: str) -> None:
    git = on_tree(git_dir, directory, index)
    git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)


def throwaway(git_dir: Path, directory: Path, commit: str) -> None:
    """A whole checkout: what runs in it cannot touch our refs, and removing the directory is all
    the cleaning up that it needs."""
    borrowing(git_dir, directory, commit, Git(git_dir))
    fill_submodules(git_dir, directory, commit, trusted="HEAD")


def fill_submodules(
    git_dir: Path, directory: Path, tree: str, *, trusted: str, before: str | None = None
) -> None:
    if os.path.lexists(directory / ".gitmodules"):
        from keiyaku.git import submodule_store, submodules

        submodules.populate(
            submodule_store.Store.of_project(git_dir, trusted), directory, tree, before
        )


def init(directory: Path, like: str, *options: str) -> None:
    """An empty repository whose object ids are as long as `like`."""
    object_format = "sha256" if len(like) == 64 else "sha1"
    directory.mkdir(parents=True, exist_ok=True)
    files_only = Git(directory, GIT_DEFAULT_REF_FORMAT="files")
    files_only("init", "--quiet", "--template=", f"--object-format={object_format}", *options)


def borrow(git_dir: Path, lender: Path) -> None:
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(lender / "objects") + b"\n")


def borrowing(git_dir: Path, directory: Path, commit: str, lender: Git) -> None:
    """Check out `commit` in a repository of its own that borrows the objects of `git_dir`."""
    own = directory / ".git"
    init(directory, commit)
    borrow(own, git_dir)
    (own / "HEAD").write_text(f"{commit}\n")
    # Version tools read the tags.
    tags = "".join(f"{oid} {name}\n" for name, oid in refs(lender, "refs/tags").items())
    (own / "packed-refs").write_bytes(os.fsencode(tags))
    if (git_dir / "shallow").exists():
        shutil.copy(git_dir / "shallow", own)
    fill(git_dir, directory, own / "index", commit)


def untracked(directory: Path, patterns: Path) -> list[str]:
    """The untracked files that a gitignore-style file names."""
    if not patterns.is_file():
        return []
    names = Git(directory).fields("ls-files", "-z", "-o", "-i", f"--exclude-from={patterns}")
    return [name for name in names if not name.endswith("/")]


def copy_untracked(source: Path, patterns: Path, destination: Path) -> tuple[str, ...]:
    """Returns the names of those that were copied."""
    copied = []
    for name in untracked(source, patterns):
        to = destination / name
        # A delivered link must not lead the copy out of the checkout.
        if not os.path.lexists(to) and to.resolve() == destination.resolve() / name:
            to.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / name, to, follow_symlinks=(source / name).is_file())
            copied.append(name)
    return tuple(copied)
