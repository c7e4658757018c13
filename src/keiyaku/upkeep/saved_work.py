"""Which of the things saved from the user's checkout also exist elsewhere, and so may go."""

import filecmp
import os
from pathlib import Path

from keiyaku.git.run import Git
from keiyaku.git.users_checkout import SAVED_REFS

_USERS_REFS = ("--branches", "--tags")


def spare_refs(git: Git, root: Path, cutoff: float) -> dict[str, str]:
    """The old refs whose every file is committed or still in the checkout, with their commits."""
    spare = {}
    format = "--format=%(refname) %(objectname) %(committerdate:unix)"
    for line in git("for-each-ref", format, SAVED_REFS).splitlines():
        ref, commit, date = line.split(" ")
        if date and int(date) < cutoff and _exists_elsewhere(git, root, commit):
            spare[ref] = commit
    return spare


def is_spare_copy(copy: Path, original: Path) -> bool:
    """Whether every file and link at or beneath `copy` is the same at `original`."""
    try:
        if copy.is_symlink():
            return copy.readlink() == original.readlink()
        if copy.is_dir():
            return all(is_spare_copy(child, original / child.name) for child in copy.iterdir())
        return not original.is_symlink() and filecmp.cmp(copy, original, shallow=False)
    except OSError:
        return False


def _exists_elsewhere(git: Git, root: Path, commit: str) -> bool:
    if git("rev-list", "-1", f"{commit}^@", "--not", *_USERS_REFS):
        return False  # The work builds on commits that no branch holds any more.
    fields = git.fields("diff-tree", "-r", "-z", "--root", "--no-commit-id", commit)
    for details, name in zip(fields[::2], fields[1::2], strict=True):
        _, _, _, blob, status = details.split()
        if status == "D" or _is_on_disk(git, root / name, blob):
            continue
        if not git("log", "-1", "--format=%H", *_USERS_REFS, f"--find-object={blob}"):
            return False
    return True


def _is_on_disk(git: Git, path: Path, blob: str) -> bool:
    if path.is_symlink():
        return git("hash-object", "--stdin", stdin=os.readlink(path)) == blob
    if not path.is_file():
        return False
    return git.attempt("hash-object", "--no-filters", "--", str(path)).stdout.strip() == blob
