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
    on_tree(git_dir, directory, index)(
        "read-tree", "--reset", "-u", "--no-recurse-submodules", commit
    )


def throwaway(git_dir: Path, directory: Path, commit: str) -> None:
    """A repository of its own that borrows our objects: what runs in it cannot touch our refs,
    and removing the directory is all the cleaning up that it needs."""
    own = directory / ".git"
    object_format = "sha256" if len(commit) == 64 else "sha1"
    directory.mkdir(parents=True, exist_ok=True)
    files_only = Git(directory, GIT_DEFAULT_REF_FORMAT="files")
    files_only("init", "--quiet", "--template=", f"--object-format={object_format}")
    (own / "objects/info/alternates").write_bytes(os.fsencode(git_dir / "objects") + b"\n")
    (own / "HEAD").write_text(f"{commit}\n")
    # Version tools read the tags.
    tags = "".join(f"{oid} {name}\n" for name, oid in refs(Git(git_dir), "refs/tags").items())
    (own / "packed-refs").write_bytes(os.fsencode(tags))
    if (git_dir / "shallow").exists():
        shutil.copy(git_dir / "shallow", own)
    fill(git_dir, directory, own / "index", commit)


def copy_untracked(source: Path, patterns: Path, destination: Path) -> tuple[str, ...]:
    """Copy the untracked files that a gitignore-style file names, and say which they were."""
    if not patterns.is_file():
        return ()
    copied = []
    for name in Git(source).fields("ls-files", "-z", "-o", "-i", f"--exclude-from={patterns}"):
        to = destination / name
        # A delivered link must not lead the copy out of the checkout.
        if (
            name.endswith("/")
            or os.path.lexists(to)
            or to.resolve() != destination.resolve() / name
        ):
            continue
        to.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, to, follow_symlinks=(source / name).is_file())
        copied.append(name)
    return tuple(copied)
