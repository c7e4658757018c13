"""Removing what is old and no longer needed. Unlanded work and journals always stay."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku import settings
from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces import disk
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault, Refused
from keiyaku.git.commits import is_ancestor, refs, resolve
from keiyaku.jobs.store import JobStore
from keiyaku.sandbox import main_checkout, places
from keiyaku.system.files import remove_set_aside, remove_tree, set_aside
from keiyaku.system.locks import Lock, is_held
from keiyaku.upkeep import saved_work
from keiyaku.world import World

LEAST_ROOM = 1 << 20  # Bytes. With less, a disk counts as full.


class Removal(Struct, frozen=True):
    """How much of one kind of thing was removed."""

    kind: str
    count: int
    bytes: int


class Cleaner:
    """Removes what has not changed since `cutoff`. In a dry run, it only counts."""

    def __init__(self, world: World, cutoff: float, *, dry_run: bool) -> None:
        self._world = world
        self._cutoff = cutoff
        self._dry_run = dry_run
        self._store = WorkerStore(world)
        self._removals: dict[str, Removal] = {}

    def clean(self) -> list[Removal]:
        """Even to read a database takes some room, so what needs none goes first."""
        self._remove_set_aside()
        if self._world.state.is_dir():
            if self._world.git_dir:
                self._clean_scratch()
            self._clean_workspaces()
            try:
                self._clean_what_databases_know()
            except (Fault, OSError) as error:
                if not _is_full(self._world.state):
                    raise
                freed = sum(removal.bytes for removal in self._removals.values())
                message = f"the disk of {self._world.state} is full, after freeing {freed} bytes"
                hint = "free a few megabytes there yourself, and clean again"
                raise Fault("disk-full", message, hint) from error
        self._remove_set_aside()
        return list(self._removals.values())

    def _clean_what_databases_know(self) -> None:
        for worker in self._store.idle_since(self._cutoff):
            self._clean_worker(worker)
        self._clean_caches()
        self._clean_saved_work()
        if self._world.git_dir:
            self._clean_repository(Repository(self._world))

    def _remove_set_aside(self) -> None:
        if not self._dry_run:
            remove_set_aside(self._world.caches)
            remove_set_aside(self._world.caches / "worktrees")
            remove_set_aside(self._world.worktrees)

    def _clean_worker(self, worker: Worker) -> None:
        if worker.life in ("running", "paused", "hung"):
            return
        # While we hold the supervisor's lock, the worker cannot start.
        lock = Lock(lifecycle.lock_file(self._store, worker.id))
        if not lock.try_acquire():
            return
        try:
            place = places.place_of(self._world, worker.id)
            self._remove("workers' temporary files", list(place.glob("tmp/*")))
            self._remove("package caches", list(place.glob("cache/*")))
            self._remove("logs", [lifecycle.log_file(self._store, worker.id)])
        finally:
            lock.release()
        if not self._dry_run:
            # Somebody who sent it a message meanwhile would have taken us for its supervisor.
            lifecycle.wake(self._store, worker.id)

    def _clean_saved_work(self) -> None:
        world = self._world
        if main_checkout.unfinished(world):  # That worker may yet destroy what is in the checkout.
            return
        directory = world.state / "checkout"
        for kind in ("ignored", "earlier", "set-aside"):
            for copy in directory.glob(f"{kind}/[!.]*"):
                is_old = copy.stat().st_mtime < self._cutoff
                if is_old and saved_work.is_spare_copy(copy, world.root):
                    self._remove("copies of unchanged files", [copy])
        for notes in directory.glob("notes/[!.]*"):
            if self._size_if_old(notes):
                self._remove("notes on the checkout", [notes])
        if not world.git_dir:
            return
        git = Repository(world).git
        for ref, commit in saved_work.spare_refs(git, world.root, self._cutoff).items():
            self._count("refs of saved work", 1, 0)
            if not self._dry_run:
                git("update-ref", "-d", ref, commit)

    def _clean_repository(self, repo: Repository) -> None:
        contracts = repo.journal.all()
        for contract in contracts:
            if self._is_long_over(contract):
                self._clean_contract(repo, contract)
        self._clean_check_runs(repo, contracts)
        self._clean_hidden_files(repo)
        self._clean_review_checkouts(repo)
        self._clean_queue_logs(repo)

    def _is_long_over(self, contract: Contract) -> bool:
        """Whether it closed and lost its worktree before the cutoff."""
        cleaned = contract.cleaned
        return cleaned is not None and not cleaned.kept and contract.updated < self._cutoff

    def _clean_contract(self, repo: Repository, contract: Contract) -> None:
        self._clean_delivery_refs(repo, contract)
        if contract.judgments:
            self._clean_judged_refs(repo, contract)
        self._remove("progress files", [repo.watchers.progress_file(contract.id)])
        locks = [repo.locks.contract(contract.id), repo.locks.run(contract.id)]
        self._remove("lock files", [lock.path for lock in locks if not is_held(lock.path)])

    def _clean_judged_refs(self, repo: Repository, contract: Contract) -> None:
        """They serve only to compare an open contract with what was reviewed."""
        for ref, commit in refs(repo.git, f"refs/keiyaku/judged/{contract.slug}/").items():
            self._count("refs of reviewed work", 1, 0)
            if not self._dry_run:
                repo.git("update-ref", "-d", ref, commit)

    def _clean_delivery_refs(self, repo: Repository, contract: Contract) -> None:
        """A ref goes only if the landed delivery holds it, and the target still holds that."""
        git = repo.git
        landed = contract.landed
        delivery = contract.delivery
        if not landed or not delivery:
            return
        found = refs(git, f"refs/keiyaku/delivered/{contract.slug}/")
        if not found or not resolve(git, landed.commit) or not resolve(git, delivery.head):
            return
        try:
            tip = repo.tip(contract.destination)
        except Refused:  # The target is gone.
            return
        if not is_ancestor(git, landed.commit, tip):
            return
        for ref, commit in found.items():
            if is_ancestor(git, commit, delivery.head):
                self._count("refs of landed deliveries", 1, 0)
                if not self._dry_run:
                    git("update-ref", "-d", ref, commit)

    def _clean_check_runs(self, repo: Repository, contracts: list[Contract]) -> None:
        """The output of a check stays while the verdict on a current contract rests on it."""
        needed: set[int] = set()
        for contract in contracts:
            if self._is_long_over(contract):
                continue
            for verdict in (contract.verified, contract.setback):
                if verdict:
                    needed.update(check.run for check in verdict.checks)
        old = repo.journal.check_runs.sizes_before(self._cutoff)
        sizes = {number: size for number, size in old.items() if number not in needed}
        if not sizes:
            return
        self._count("runs of checks", len(sizes), sum(sizes.values()))
        if not self._dry_run:
            repo.journal.check_runs.forget(sizes)

    def _clean_hidden_files(self, repo: Repository) -> None:
        # A bind claims its slug under this lock, and only then looks for its hidden files.
        with repo.locks.worktrees():
            if _any_lock_held_in(repo.locks.claims_directory):
                return
            needed = {
                contract.terms.hidden_files
                for contract in repo.journal.all()
                if contract.state != "abandoned" or not self._is_long_over(contract)
            }
            needed.update(contract.exam.files for contract in repo.journal.live() if contract.exam)
            for path in repo.hidden_files("").glob("[!.]*"):
                if path.name not in needed and path.stat().st_ctime < self._cutoff:
                    self._remove("hidden files", [path])

    def _clean_review_checkouts(self, repo: Repository) -> None:
        checkouts = places.reviews_of(self._world).glob("*")
        old = [path for path in checkouts if self._size_if_old(path)]
        if _any_lock_held_in(repo.locks.runs_directory):  # That run may take up one of them.
            return
        in_use = {
            worker.birth.workdir
            for worker in self._store.all_workers()
            if worker.supervisor_id or worker.turn or worker.has_input
        }
        self._remove("review checkouts", [path for path in old if str(path) not in in_use])

    def _clean_queue_logs(self, repo: Repository) -> None:
        for log in repo.directory.glob("queues/*/log"):
            if self._size_if_old(log) and not is_held(log.with_name("lock")):
                self._remove("logs", [log])

    def _clean_scratch(self) -> None:
        scratch = Scratch(self._world)
        for directory in scratch.abandoned():
            self._remove("scratch directories", [directory])
            self._remove("lock files", [directory.with_suffix(".lock")])

    def _clean_workspaces(self) -> None:
        home = self._world.home
        for workspace in disk.workspaces_of(self._world):
            is_due = workspace.last_used < self._cutoff or disk.is_left_by_a_kill(workspace)
            if is_due and disk.evict(home, workspace, dry_run=self._dry_run):
                self._count(workspace.kind, 1, workspace.bytes)
        if not self._dry_run:
            limit = settings.cache_bytes(self._world)
            if _is_full(home):  # All of it can be made again.
                limit = 0
            for evicted in disk.keep_within(home, limit):
                self._count(evicted.kind, 1, evicted.bytes)

    def _clean_caches(self) -> None:
        """Every sandbox reads the shared cache, so none may be running, or start meanwhile."""
        scratch = Scratch(self._world)
        jobs = JobStore(self._world)
        for cache in self._world.caches.glob("[!.]*"):
            size = self._size_if_old(cache)
            if not size or any(job.state == "running" for job in jobs.all(None)):
                continue
            with scratch.list_lock(), self._store.transaction():
                if not scratch.any_in_use() and not self._store.any_supervised():
                    self._set_aside(cache, size)

    def _size_if_old(self, path: Path) -> int:
        """Its size, or 0 if any of it has changed since the cutoff."""
        size = 0
        for status in _stat_tree(path):
            if status.st_mtime >= self._cutoff:
                return 0
            size += status.st_size
        return size

    def _set_aside(self, cache: Path, size: int) -> None:
        """A rename is quick enough to do under a lock, and leaves nobody half a cache."""
        self._count("package caches", 1, size)
        if not self._dry_run:
            set_aside(cache)

    def _remove(self, kind: str, paths: Iterable[Path]) -> None:
        for path in paths:
            if not os.path.lexists(path):
                continue
            self._count(kind, 1, sum(status.st_size for status in _stat_tree(path)))
            if self._dry_run:
                continue
            if path.is_dir():
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)

    def _count(self, kind: str, count: int, size: int) -> None:
        so_far = self._removals.get(kind, Removal(kind, 0, 0))
        self._removals[kind] = Removal(kind, so_far.count + count, so_far.bytes + size)


def _is_full(place: Path) -> bool:
    return place.exists() and shutil.disk_usage(place).free < LEAST_ROOM


def _any_lock_held_in(directory: Path) -> bool:
    return any(is_held(path) for path in directory.glob("*"))


def _stat_tree(top: Path) -> Iterator[os.stat_result]:
    """The status of a path and of all beneath it. Links are not followed."""
    with suppress(OSError):
        yield os.lstat(top)
    if top.is_symlink():
        return
    for directory, folders, files in os.walk(top):
        for name in folders + files:
            with suppress(OSError):
                yield os.lstat(os.path.join(directory, name))
