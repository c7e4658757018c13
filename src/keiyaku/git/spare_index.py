"""Reading a directory's files into trees, with no change to anybody's index."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from keiyaku.git.run import Git

_SETTINGS = {"core.sparseCheckout": "false", "core.splitIndex": "false", "core.safecrlf": "false"}


@contextmanager
def holding_tree(git_dir: Path, directory: Path, tree: str) -> Iterator[Git]:
    """Git on the files of `directory`, whose own `.git` it never reads. Its index has `tree`."""
    with TemporaryDirectory(prefix="keiyaku-index-") as spare:
        index = str(Path(spare, "index"))
        git = Git(directory, GIT_DIR=str(git_dir), GIT_WORK_TREE=".", GIT_INDEX_FILE=index)
        git = git.configured(_SETTINGS)
        git("read-tree", tree)
        yield git


@contextmanager
def copy_of_users(admin: Path, checkout: Path) -> Iterator[Git]:
    """Git in a checkout of the user's, on a copy of the index that lies in `admin`."""
    with TemporaryDirectory(prefix="keiyaku-index-") as spare:
        index = Path(spare, "index")
        if (admin / "index").exists():
            shutil.copy2(admin / "index", index)  # Git compares its time with the files' times.
        git = Git(checkout, GIT_DIR=str(admin), GIT_WORK_TREE=".", GIT_INDEX_FILE=str(index))
        yield git.configured(_SETTINGS)


def add(git: Git, paths: Sequence[str]) -> None:
    """Stage these files, ignored or not. Git stores a link as a link."""
    if paths:
        listed = "".join(f"{path}\0" for path in paths)
        git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=listed)
