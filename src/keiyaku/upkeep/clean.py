"""Removing what is old and no longer needed. Unlanded work and journals always stay."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku import sandbox
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.checks.scratch import Scratch
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.git.commits import is_ancestor, refs, resolve
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held
from keiyaku.world import World


class Removal(Struct, frozen=True):
    kind: str
    count: int
    bytes: int


class Sweep:
    """One cleaning, of what has been left alone since `cutoff`."""

    def __init__(self, world: World, cutoff: float, *, dry_run: bool) -> None:
        self._world, self._cutoff, self._dry_run = world, cutoff, dry_run
        self._store = Store(world)
        self._caches = world.caches
        self._tally: dict[str, Removal] = {}

    def run(self) -> list[Removal]:
        if self._world.state.is_dir():
            self._workers()
            if self._world.git_dir:
                self._contracts(Repository(self._world))
        for doomed in () if self._dry_run else self._caches.glob(".removing-*"):
            remove_tree(doomed)
        return list(self._tally.values())

    def _workers(self) -> None:
        store = self._store
        for worker in store.workers("active_at < ? AND run IS NULL", self._cutoff):
            lock = Lock(lifecycle.lock_file(store, worker.id))
            if worker.life in ("running", "paused", "hung") or not lock.try_acquire():
                continue
            try:
                temporary = sandbox.place_of(self._world, worker.id) / "tmp"
                self._remove("workers' temporary files", *temporary.glob("*"))
                self._remove("logs", lifecycle.log_file(store, worker.id))
            finally:
                lock.release()
            if not self._dry_run:
                lifecycle.wake(store, worker.id)  # A sender may have found the lock held.
        if size := self._stale_size(self._caches / "workers"):
            with store.db.write():  # No run can begin meanwhile.
                if not store.count("workers", "run IS NOT NULL"):
                    self._retire(self._caches / "workers", size)

    def _contracts(self, repo: Repository) -> None:
        contracts = repo.journal.all()
        for contract in filter(self._is_over, contracts):
            self._refs(repo, contract)
            self._remove("progress files", repo.watchers.progress_file(contract.id))
            locks = (repo.locks.contract(contract.id).path, repo.locks.run(contract.id).path)
            self._remove("lock files", *(lock for lock in locks if not is_held(lock)))
        self._runs(repo, contracts)
        self._hidden_files(repo)
        self._reviews(repo)
        for log in repo.directory.glob("queues/*/log"):
            if self._stale_size(log) and not is_held(log.with_name("lock")):
                self._remove("logs", log)
        scratch = Scratch(self._world)
        for dead in scratch.abandoned():
            self._remove("scratch directories", dead)
            self._remove("lock files", dead.with_suffix(".lock"))
        if size := self._stale_size(self._caches / "checks"):
            with scratch.list_lock():  # No check or setup command can begin meanwhile.
                if not scratch.any_in_use():
                    self._retire(self._caches / "checks", size)

    def _is_over(self, contract: Contract) -> bool:
        cleaned = contract.cleaned
        return cleaned is not None and not cleaned.kept and contract.updated < self._cutoff

    def _refs(self, repo: Repository, contract: Contract) -> None:
        """Only what the landed delivery holds, and only while the target still holds that."""
        git, landed, delivery = repo.git, contract.landed, contract.delivery
        found = refs(git, f"refs/keiyaku/delivered/{contract.slug}/") if landed else {}
        if not (found and landed and delivery):
            return
        if not (resolve(git, landed.commit) and resolve(git, delivery.head)):
            return
        with suppress(Refused):  # The target is gone.
            if is_ancestor(git, landed.commit, repo.tip(contract.aim)):
                for ref, commit in found.items():
                    if is_ancestor(git, commit, delivery.head):
                        self._count("refs of landed deliveries", 1, 0)
                        if not self._dry_run:
                            git("update-ref", "-d", ref, commit)

    def _runs(self, repo: Repository, contracts: list[Contract]) -> None:
        verdicts = (v for c in contracts if not self._is_over(c) for v in (c.verified, c.setback))
        cited = {check.run for verdict in verdicts if verdict for check in verdict.checks}
        old = {
            n: size for n, size in repo.journal.runs_before(self._cutoff).items() if n not in cited
        }
        if old:
            self._count("runs of checks", len(old), sum(old.values()))
            if not self._dry_run:
                repo.journal.forget_runs(old)

    def _hidden_files(self, repo: Repository) -> None:
        with repo.locks.worktrees():  # A bind claims its slug under this lock, then looks for them.
            if any(map(is_held, repo.locks.claims_directory.glob("*"))):
                return
            needed = {
                contract.terms.hidden_files
                for contract in repo.journal.all()
                if contract.state != "abandoned" or not self._is_over(contract)
            }
            for path in repo.hidden_files("").glob("[!.]*"):
                if path.name not in needed and path.stat().st_ctime < self._cutoff:
                    self._remove("hidden files", path)

    def _reviews(self, repo: Repository) -> None:
        old = list(filter(self._stale_size, sandbox.reviews_of(self._world).glob("*")))
        if not any(map(is_held, repo.locks.runs_directory.glob("*"))):
            used = {
                w.birth.workdir for w in self._store.workers() if w.run or w.turn or w.has_input
            }
            self._remove("review checkouts", *(path for path in old if str(path) not in used))

    def _stale_size(self, path: Path) -> int:
        """Its size, or 0 if any of it has changed since the cutoff."""
        found = list(_statuses(path))
        stale = all(status.st_mtime < self._cutoff for status in found)
        return sum(status.st_size for status in found) if stale else 0

    def _retire(self, cache: Path, size: int) -> None:
        """A rename is quick enough to do under a lock, and leaves nobody half a cache."""
        self._count("package caches", 1, size)
        if not self._dry_run:
            cache.rename(cache.with_name(f".removing-{os.urandom(4).hex()}"))

    def _remove(self, kind: str, *paths: Path) -> None:
        for path in filter(os.path.lexists, paths):
            self._count(kind, 1, sum(status.st_size for status in _statuses(path)))
            if self._dry_run:
                continue
            if path.is_dir():
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)

    def _count(self, kind: str, count: int, size: int) -> None:
        so_far = self._tally.get(kind, Removal(kind, 0, 0))
        self._tally[kind] = Removal(kind, so_far.count + count, so_far.bytes + size)


def _statuses(top: Path) -> Iterator[os.stat_result]:
    """Of a path and all beneath it. Links are not followed."""
    walk = () if top.is_symlink() else os.walk(top)
    beneath = (os.path.join(at, name) for at, folders, files in walk for name in folders + files)
    for path in (str(top), *beneath):
        with suppress(OSError):
            yield os.lstat(path)
