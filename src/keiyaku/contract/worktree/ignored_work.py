"""Work in a worktree that git ignores. No delivery holds it, so it is named and saved."""

import filecmp
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, msgpack

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.keys import known_keys
from keiyaku.contract.worktree import terms_file
from keiyaku.errors import Fault
from keiyaku.git import spare_index
from keiyaku.git.ignored import ignored_entries, is_env_file, unbuilt_files
from keiyaku.system.files import write_atomically
from keiyaku.system.text import MIB, first_few, storable

MOST_BYTES = 64 * MIB
MOST_FILES = 5000
MOST_NAMES = 100

# For each path, its size and the time of its last change.
Stamps = dict[bytes, tuple[int, int]]


class IgnoredWork(Struct, frozen=True):
    paths: tuple[str, ...] = ()
    too_large: bool = False  # Then `paths` are only the first that were found.

    @property
    def names(self) -> tuple[str, ...]:
        """As the journal keeps them."""
        return tuple(storable(path) for path in self.paths[:MOST_NAMES])


def note_setup(
    repo: Repository, slug: str, directory: Path, commit: str, apart_from: Sequence[str] = ()
) -> None:
    """Remember the ignored files of a new worktree. Setup made them, or they were included."""
    stamps: Stamps = {}
    for name, status in _ignored_files(repo, directory, commit):
        if name not in apart_from:
            stamps[os.fsencode(name)] = (status.st_size, status.st_mtime_ns)
    write_atomically(_stamps_file(repo, slug), msgpack.encode(stamps))


def forget_setup(repo: Repository, slug: str) -> None:
    _stamps_file(repo, slug).unlink(missing_ok=True)


def find(repo: Repository, contract: Contract, tree: str) -> IgnoredWork:
    """The files that were made or changed since setup, and that `tree` lacks."""
    directory = repo.worktree(contract).path
    stamps: Stamps = {}
    if _stamps_file(repo, contract.slug).exists():
        stamps = msgpack.decode(_stamps_file(repo, contract.slug).read_bytes(), type=Stamps)
    included = set(contract.bound.copied)

    paths = []
    size = 0
    for name, status in _ignored_files(repo, directory, tree, contract.bound.copied):
        if stamps.get(os.fsencode(name)) == (status.st_size, status.st_mtime_ns):
            continue
        if name in included and _is_a_copy(directory / name, repo.world.root / name):
            continue
        paths.append(name)
        size += status.st_size
        if size > MOST_BYTES or len(paths) > MOST_FILES:
            return IgnoredWork(tuple(paths), too_large=True)
    return IgnoredWork(tuple(sorted(paths)))


def require_savable(work: IgnoredWork) -> None:
    if work.too_large:
        message = (
            f"its ignored files are too large to save (over {MOST_BYTES // MIB} MiB or "
            f"{MOST_FILES} files): {first_few(work.names)}; move or delete them, then run: "
            "keiyaku reconcile"
        )
        raise Fault("too-large", message)


def unfit_for_git(repo: Repository, contract: Contract, paths: Sequence[str]) -> list[str]:
    """Those that may hold a secret, and those of a nested repository, which no tree can hold."""
    if not paths:
        return []
    directory = repo.worktree(contract).path
    values = [os.fsencode(key.value) for key in known_keys(repo.world)]
    included = set(contract.bound.copied)
    unfit = []
    for name in paths:
        path = directory / name
        if name in included or is_env_file(name) or ".git" in name.casefold().split("/"):
            unfit.append(name)
        elif values and not path.is_symlink():
            content = path.read_bytes()
            if any(value in content for value in values):
                unfit.append(name)
    return unfit


def save_outside_git(repo: Repository, contract: Contract, paths: Sequence[str]) -> Path:
    """Copy them to a directory that only the user can read, and name it."""
    saved = repo.directory / "rescued" / contract.slug
    saved.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = repo.worktree(contract).path
    for name in paths:
        copy = saved / name
        if copy.parent.resolve() != (saved.resolve() / name).parent:
            raise Fault("in-the-way", f"a link that was saved earlier is in the way of {copy}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(directory / name, copy, follow_symlinks=False)
    return saved


def _ignored_files(
    repo: Repository, directory: Path, tree: str, included: Sequence[str] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    with spare_index.holding_tree(repo.git_dir, directory, tree) as git:
        entries = ignored_entries(git)
        if included:  # One that git does not ignore is kept out of a delivery all the same.
            untracked = git.fields("ls-files", "-z", "-o", "--exclude-standard")
            entries += sorted(set(included).intersection(untracked))
    found = unbuilt_files(directory, entries)
    return ((name, status) for name, status in found if not terms_file.is_ours(directory, name))


def _is_a_copy(path: Path, original: Path) -> bool:
    if path.is_symlink():
        return original.is_symlink() and path.readlink() == original.readlink()
    return original.is_file() and filecmp.cmp(path, original, shallow=False)


def _stamps_file(repo: Repository, slug: str) -> Path:
    return repo.directory / "after-setup" / slug
