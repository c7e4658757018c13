"""What is in a checkout of the user's, and saving the work in it before a worker can lose it."""

import os
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from keiyaku.git.checkout import untracked
from keiyaku.git.ignored import ignored_entries, is_built, is_env_file, unbuilt_files
from keiyaku.git.users_checkout import UsersCheckout
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree
from keiyaku.system.text import MIB, first_few, storable

LARGEST_FOR_GIT = 32 * MIB
MOST_COPIED_BYTES = 16 * MIB
MOST_COPIED_FILES = 500  # From one directory.
SMALL = MIB // 16  # So little is always copied, since a sandbox can have only so many mounts.
MOST_LISTED = 5000  # Of what lies in ignored directories, which may hold a data set.


class Contents(Struct, frozen=True):
    tracked: list[str]
    untracked: list[str]  # A nested repository is listed as a directory, with a slash.
    ignored: list[str]  # Files, and directories that hold nothing else.

    @classmethod
    def of(cls, checkout: UsersCheckout) -> "Contents":
        git = checkout.git
        tracked = []
        others = []
        for entry in git.fields("ls-files", "-z", "-t", "-s", "-c", "-o", "--exclude-standard"):
            if entry.startswith("? "):
                others.append(entry.removeprefix("? "))
                continue
            details, _, name = entry.partition("\t")
            tracked.append(name)
            if " 160000 " in details and os.path.lexists(checkout.path / name / ".git"):
                tracked.append(f"{name}/.git")
        return cls(tracked, others, ignored_entries(git))

    def not_tracked(self, root: Path) -> Iterator[str]:
        """The files and directories that git does not track, but not the insides of builds."""
        for name in self.untracked:
            if name.endswith("/"):
                yield f"{name}.git"
            yield name.removesuffix("/")
        yield from _directories_of(self.untracked)
        # Git does not list a repository that was made in a directory which it tracks.
        for directory in _directories_of(self.tracked):
            if os.path.lexists(f"{root}/{directory}/.git"):
                yield f"{directory}/.git"
        yield from self.ignored
        yield from islice(_beneath(root, self.ignored), MOST_LISTED)


class Saved(Struct, frozen=True):
    notes: list[str]
    read_only: list[str]  # What could not be saved, and files such as `.env`.


def save(checkout: UsersCheckout, contents: Contents, store: Path) -> Saved:
    """Work goes on a ref. Ignored files, and those that may hold a key, are copied to `store`."""
    root = checkout.path
    included = set(untracked(root, root / ".worktreeinclude"))
    private = []
    unsaved = []
    for name in contents.untracked:
        if name.endswith("/") or not _fits_in_git(root / name):
            unsaved.append(name.removesuffix("/"))
        elif is_env_file(name) or name in included:
            private.append(name)

    notes = []
    ref = checkout.save([*private, *unsaved])
    if ref:
        how = f"git restore --overlay --source={ref} ."
        notes.append(f"your uncommitted work is saved on {ref}; to bring it back: {how}")

    files: dict[str, os.stat_result] = {}
    total = 0
    for entry in [*private, *contents.ignored]:
        if entry.partition("/")[0] == ".keiyaku":  # It is read-only in every sandbox.
            continue
        inside = dict(islice(unbuilt_files(root, [entry]), MOST_COPIED_FILES + 1))
        size = sum(status.st_size for status in inside.values())
        if len(inside) > MOST_COPIED_FILES or (size > SMALL and total + size > MOST_COPIED_BYTES):
            unsaved.append(entry)
        else:
            files |= inside
            total += size
    if files:
        notes.append(f"your ignored files are copied to {_copy(root, files, store)}")
    if unsaved:
        names = storable(first_few(unsaved))
        notes.append(f"read-only for the worker, since they could not be saved: {names}")
    return Saved(notes, [*unsaved, *filter(is_env_file, files)])


def _copy(root: Path, files: dict[str, os.stat_result], store: Path) -> Path:
    """The copy is named for the files' sizes and times, so the same files are copied once."""
    stamps = [(os.fsencode(name), s.st_size, s.st_mtime_ns) for name, s in sorted(files.items())]
    whole = store / digest(os.fsencode(root), stamps)[:12]
    if whole.exists():
        return whole
    draft = store / f".{os.urandom(6).hex()}"
    draft.mkdir(mode=0o700, parents=True)
    try:
        for name in files:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError, PermissionError):  # It has gone, or is not the user's.
                shutil.copy2(root / name, draft / name, follow_symlinks=False)
        try:
            draft.rename(whole)
        except OSError:
            if not whole.exists():  # Otherwise another start has just made the same copy.
                raise
    finally:
        remove_tree(draft)
    return whole


def _directories_of(names: list[str]) -> set[str]:
    directories = set()
    for name in names:
        directory = name.rpartition("/")[0]
        while directory and directory not in directories:
            directories.add(directory)
            directory = directory.rpartition("/")[0]
    return directories


def _beneath(root: Path, entries: list[str]) -> Iterator[str]:
    pending = deque(entries)
    while pending:
        name = pending.popleft()
        if (root / name).is_symlink() or is_built(root, name):
            continue
        with suppress(NotADirectoryError, FileNotFoundError, PermissionError):
            for child in sorted(os.listdir(root / name)):
                yield f"{name}/{child}"
                if child != ".git":
                    pending.append(f"{name}/{child}")


def _fits_in_git(path: Path) -> bool:
    """One that the user cannot read, such as a container's, does not."""
    try:
        size = path.lstat().st_size
    except FileNotFoundError:
        return True
    return size <= LARGEST_FOR_GIT and (path.is_symlink() or os.access(path, os.R_OK))
