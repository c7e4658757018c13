"""The steps that every checkout of ours is made from, whether of a project or of a submodule."""

import os
import shutil
from pathlib import Path

from keiyaku.git.run import Git

# The main checkout may be sparse, or split its index. Ours never do either.
_FULL_CHECKOUT = {
    "core.sparseCheckout": "false",
    "index.sparse": "false",
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
}
_SHA256_LENGTH = 64


def on_tree(git_dir: Path, directory: Path, index: Path) -> Git:
    """Git on the files in `directory`, taking no configuration from anything inside it."""
    git = Git(directory, GIT_DIR=str(git_dir), GIT_WORK_TREE=".", GIT_INDEX_FILE=str(index))
    return git.configured(_FULL_CHECKOUT)


def write_files(git_dir: Path, directory: Path, index: Path, commit: str) -> None:
    """Fill `directory` and `index` with the files of `commit`, without its submodules."""
    git = on_tree(git_dir, directory, index)
    git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)


def write_changes(git_dir: Path, directory: Path, index: Path, old: str, new: str) -> None:
    """The same, where both are known to hold all of `old`. Git looks at no other file."""
    git = on_tree(git_dir, directory, index)
    git("read-tree", "--reset", "-u", "--no-recurse-submodules", old, new)


def init(directory: Path, sample_id: str, *options: str) -> None:
    """Make an empty repository whose object ids are as long as `sample_id`."""
    object_format = "sha1"
    if len(sample_id) == _SHA256_LENGTH:
        object_format = "sha256"
    directory.mkdir(parents=True, exist_ok=True)
    git = Git(directory, GIT_DEFAULT_REF_FORMAT="files")
    git("init", "--quiet", "--template=", f"--object-format={object_format}", *options)


def borrow_objects(git_dir: Path, lender: Path) -> None:
    """Let the repository at `git_dir` read the objects of the one at `lender`."""
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(lender / "objects") + b"\n")


def check_out_borrowing(git_dir: Path, directory: Path, commit: str, packed_refs: bytes) -> None:
    """Check out `commit` in a repository of its own that borrows the objects of `git_dir`."""
    init_borrowing(git_dir, directory, commit, packed_refs)
    write_files(git_dir, directory, directory / ".git/index", commit)


def init_borrowing(git_dir: Path, directory: Path, commit: str, packed_refs: bytes) -> None:
    """Make that repository, with no files and no index."""
    own = directory / ".git"
    # Every check comes here, and all but the configuration would be written over a `git init`.
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (own / name).mkdir(parents=True, exist_ok=True)
    settings = "[core]\n\tbare = false\n\tlogAllRefUpdates = true\n"
    if len(commit) == _SHA256_LENGTH:
        settings += "\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = sha256\n"
    else:
        settings += "\trepositoryFormatVersion = 0\n"
    (own / "config").write_text(settings)
    borrow_objects(own, git_dir)
    (own / "HEAD").write_text(f"{commit}\n")
    (own / "packed-refs").write_bytes(packed_refs)
    if (git_dir / "shallow").exists():
        shutil.copy(git_dir / "shallow", own)
