"""Refs that keep `git gc` away from the trees and commits that checks are using.

Each holder has a lock, and names its refs after it. Refs whose lock is free were left by a crash.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from keiyaku.contract.record.store import Repository
from keiyaku.git.commits import refs
from keiyaku.system.locks import Lock, is_held

PREFIX = "refs/keiyaku/checking"


@contextmanager
def keeping(repo: Repository) -> Iterator[Callable[[str], None]]:
    """Gives a function that keeps an object, by its id, until the block ends."""
    sweep(repo)
    holder = os.urandom(6).hex()
    lock = Lock(repo.locks.keepers_directory / holder)
    # Otherwise a sweep could find the lock's file after it is made and before it is locked.
    with repo.locks.keepers():
        lock.try_acquire()
    kept: dict[str, str] = {}

    def keep(object_id: str) -> None:
        if object_id not in kept:
            kept[object_id] = f"{PREFIX}/{holder}-{object_id}"
            _create(repo, kept[object_id], object_id)

    try:
        yield keep
    finally:
        try:
            _delete(repo, list(kept.values()))
            lock.path.unlink(missing_ok=True)
        finally:
            lock.release()


def sweep(repo: Repository) -> None:
    """Remove the refs of holders that were killed."""
    if not any(repo.locks.keepers_directory.glob("*")):
        return
    with repo.locks.keepers():
        for lock in repo.locks.keepers_directory.glob("*"):
            if is_held(lock):
                continue
            _delete_with_git(repo, list(refs(repo.git, f"{PREFIX}/{lock.name}-*")))
            for draft in (repo.git_dir / PREFIX).glob(f"{lock.name}-*.lock"):
                draft.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _create(repo: Repository, ref: str, object_id: str) -> None:
    """Every delivery comes here, so where refs are files, no process is started."""
    if not (repo.git_dir / "reftable").is_dir():
        draft = Path(f"{repo.git_dir / ref}.lock")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(f"{object_id}\n")
            draft.rename(repo.git_dir / ref)
            return
        except FileNotFoundError:
            pass  # Git removed the empty directory just now. It knows how to try again.
    repo.git("update-ref", ref, object_id)


def _delete(repo: Repository, names: list[str]) -> None:
    packed = []
    for name in names:
        try:
            (repo.git_dir / name).unlink()
        except FileNotFoundError:
            packed.append(name)
    _delete_with_git(repo, packed)


def _delete_with_git(repo: Repository, names: list[str]) -> None:
    if names:
        repo.git("update-ref", "--stdin", stdin="".join(f"delete {name}\n" for name in names))
