"""Bringing a World back in line with its journals: its own place first, then each contract."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle, relocate
from keiyaku.contract.commands import bind, deliver
from keiyaku.contract.commands.change import retry
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.landing import watch
from keiyaku.contract.record.entries import Actor
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import remove, repair
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.sandbox import state_of
from keiyaku.system.locks import Lock
from keiyaku.system.progress import Progress
from keiyaku.world import Address, World


class Step(Struct, frozen=True):
    """Something that was done or, if it is not `ok`, that still needs somebody."""

    id: str  # Of a contract or a worker, or the World's path.
    message: str
    hint: str = ""
    ok: bool = True


def follow_move(world: World) -> Iterator[Step]:
    """Have the workers follow a World, or a home, that is not where it was."""
    if not (was := Address.read(world.state)) or was == world.address:
        return
    with Lock(world.state / "address.lock"):
        root, home = (Path(os.fsdecode(path)) for path in (was.root, was.home))
        store = Store(world)
        for worker in store.workers():
            if worker.run and world.original:
                lifecycle.record_crash(store, worker.id, worker.run, hold=True)
            new = state_of(world, worker.id)
            old = home / "workers" / was.name / new.parent.name / new.name
            if old.is_dir() and not new.exists():
                shutil.copytree(old, new, symlinks=True)
        moves = {root: world.root, home / "worktrees" / was.name: world.worktrees}
        followed = relocate.follow(store, {world.root: world.root} | moves)
        how = "copied" if world.original else "moved"
        world.note_address(anew=True)
    if root != world.root:
        yield Step(str(world.root), f"was {how} from {root}")
    if home != world.home:
        yield Step(str(world.root), f"its home was {home}, and is {world.home}")
    for id in followed:
        yield Step(id, f"now works in {store.worker(id).birth.workdir}")


def contracts(
    repo: Repository, only: Contract | None, by: Actor, progress: Progress
) -> Iterator[Step]:
    bind.settle_claims(repo)
    chosen = [only] if only else repo.journal.all()
    watched = []
    for contract in (c for c in chosen if not c.cleaned or c.cleaned.kept):
        since = watch.progress_so_far(repo, contract.id)
        try:
            for line in repair.repair(repo, contract.id, by, progress):
                yield Step(contract.id, line)
            if contract.closed:
                yield _clean_up(repo, contract, progress)
            elif contract.delivery:
                watched.append((contract, _try_again(repo, contract, by), since))
        except KeiyakuError as error:
            yield Step(contract.id, error.message, error.hint, ok=False)
        except OSError as error:
            yield Step(contract.id, str(error), ok=False)
    heal(repo)
    # A landing may release a dependent that was looked at before it, so look until none moves.
    while moving_on := [w for w in watched if watch.is_queued(repo, repo.journal.get(w[0].id))]:
        for contract, _, since in moving_on:
            watch.outcome(repo, repo.journal.get(contract.id), None, progress, since)
    for before, retried, _ in watched:
        now = repo.journal.get(before.id)
        if now.landed:
            yield Step(now.id, f"landed on {now.target} as {now.landed.commit[:12]}")
        elif now.setback and (retried or now.setback != before.setback):
            yield Step(now.id, now.setback.reason, now.setback.hint, ok=False)
        elif retried:
            yield Step(now.id, "was tried again, and nothing blocks it now")


def _try_again(repo: Repository, contract: Contract, by: Actor) -> bool:
    """A verdict on the work stands. Only what was no fault of the delivery's is tried again."""
    now = deliver.notice_merge(repo, repo.journal.get(contract.id))
    if now.landed and not contract.landed and now.pull_request:
        return True
    if now.closed or now.setback != contract.setback:
        return False
    if not now.setback or now.setback.cause not in ("blocked", "fault"):
        return False
    try:
        retry(repo, now.id, by)
    except Refused:  # It closed just now.
        return False
    return True


def _clean_up(repo: Repository, contract: Contract, progress: Progress) -> Step:
    now = remove.clean_up(repo, contract.id, progress, again=True)
    if now.cleaned and now.cleaned.kept:
        return Step(now.id, f"its worktree stays: {now.cleaned.kept}", ok=False)
    saved = f"; its work is on {now.rescued}" if now.rescued else ""
    return Step(now.id, f"removed its worktree{saved}")
