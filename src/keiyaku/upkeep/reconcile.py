"""Bringing a World back in line with its journals: its own place first, then each contract."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle, relocate
from keiyaku.checks.workspaces import disk
from keiyaku.contract.commands import bind
from keiyaku.contract.commands.change import retry
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.landing import watch
from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.entries import Actor
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views import pull_request
from keiyaku.contract.views.status import views
from keiyaku.contract.worktree import remove, repair
from keiyaku.errors import Fault, KeiyakuError, Refused
from keiyaku.sandbox import main_checkout
from keiyaku.sandbox.places import place_of, state_of
from keiyaku.system.locks import Lock
from keiyaku.system.progress import Progress
from keiyaku.upkeep import orphans
from keiyaku.world import Address, World


class RepairNote(Struct, frozen=True):
    """Something that was done or, if it is not `ok`, that still needs somebody."""

    id: str  # A contract's or a worker's id, or the World's path.
    message: str
    hint: str = ""
    ok: bool = True


class _Delivered(Struct, frozen=True):
    """A delivered contract that the landing queue may move on once it is repaired."""

    before: Contract
    retried: bool
    progress_seen: int


def repair_place(world: World) -> Iterator[RepairNote]:
    """Repair what concerns the World's own place, and no contract."""
    yield from _relocate_workers(world)
    yield from _finish_guards(world)
    for workspace in disk.workspaces_of(world):
        # It may hold hidden files, and its next user would check it out again anyway.
        if disk.is_left_by_a_kill(workspace) and disk.evict(world.home, workspace):
            yield RepairNote(str(workspace.path), "removed this workspace of a killed check")


def _finish_guards(world: World) -> Iterator[RepairNote]:
    """Look through the user's checkout for each worker whose supervisor was killed there."""
    if not main_checkout.unfinished(world):
        return
    store = WorkerStore(world)
    for worker in store.all_workers():
        place = place_of(world, worker.id)
        if not main_checkout.is_guarding(world, place):
            continue
        known = main_checkout.notes(world, place)
        try:
            lifecycle.observe(store, worker)
            lifecycle.finish_guard(store, worker.id)
        except (OSError, KeiyakuError) as error:
            yield RepairNote(worker.id, f"its checkout was not looked through: {error}", ok=False)
        for line in main_checkout.notes(world, place):
            if line not in known:
                yield RepairNote(worker.id, line)


def _relocate_workers(world: World) -> Iterator[RepairNote]:
    """Have the workers follow a World, or a home, that is not where it was."""
    noted = Address.read(world.state)
    if not noted or noted == world.address:
        return
    old_root = Path(os.fsdecode(noted.root))
    old_home = Path(os.fsdecode(noted.home))
    store = WorkerStore(world)
    with Lock(world.state / "address.lock"):
        is_copy = bool(world.original)
        for worker in store.all_workers():
            if worker.supervisor_id and is_copy:  # That supervisor works for the original.
                lifecycle.record_crash(store, worker.id, worker.supervisor_id, hold=True)
            new_state = state_of(world, worker.id)
            old_state = old_home / "workers" / noted.name / new_state.parent.name / new_state.name
            if old_state.is_dir() and not new_state.exists():
                shutil.copytree(old_state, new_state, symlinks=True)
        moves = {
            world.root: world.root,  # The new root may lie inside the old one.
            old_root: world.root,
            old_home / "worktrees" / noted.name: world.worktrees,
        }
        followed = relocate.follow(store, moves)
        world.note_address(anew=True)

    if old_root != world.root:
        how = "copied" if is_copy else "moved"
        yield RepairNote(str(world.root), f"was {how} from {old_root}")
    if old_home != world.home:
        yield RepairNote(str(world.root), f"its home was {old_home}, and is {world.home}")
    for id in followed:
        yield RepairNote(id, f"now works in {store.worker(id).birth.workdir}")


def contracts(
    repo: Repository, only: Contract | None, by: Actor, progress: Progress
) -> Iterator[RepairNote]:
    """Repair one contract or all, and wait for the landings that this sets going."""
    bind.settle_claims(repo)
    if not only:
        yield from _adopt_orphans(repo, by)
    chosen = [only] if only else repo.journal.all()
    delivered = []
    for contract in chosen:
        if contract.cleaned and not contract.cleaned.kept:
            continue
        progress_seen = watch.progress_so_far(repo, contract.id)
        try:
            for line in repair.repair(repo, contract.id, by, progress):
                yield RepairNote(contract.id, line)
            if contract.closed:
                yield _clean_up(repo, contract, progress)
            elif contract.delivery:
                retried = _try_again(repo, contract, by)
                delivered.append(_Delivered(contract, retried, progress_seen))
        except KeiyakuError as error:
            yield RepairNote(contract.id, error.message, error.hint, ok=False)
        except OSError as error:
            yield RepairNote(contract.id, str(error), ok=False)

    heal(repo)
    _wait_for_queue(repo, delivered, progress)
    for each in delivered:
        note = _what_became_of(repo, each)
        if note:
            yield note
    for contract in forge_looks.contracts(repo):
        if contract.owes_issue and (not only or only.id == contract.id):
            yield _close_issue(repo, contract)


def _tend(repo: Repository, contract: Contract) -> str:
    """Ask the forge, and post what is owed there. Returns why that failed, if it did."""
    from keiyaku.contract.landing import polling  # Most repairs need no forge's code.

    return polling.tend(repo, contract.id).trouble


def _close_issue(repo: Repository, contract: Contract) -> RepairNote:
    issue = contract.bound.issue
    trouble = _tend(repo, contract)
    if trouble:
        return RepairNote(contract.id, f"{issue} may still be open: {trouble}", ok=False)
    note = repo.journal.get(contract.id).issue_note
    return RepairNote(contract.id, note or f"{issue} is closed", ok=not note)


def _adopt_orphans(repo: Repository, by: Actor) -> Iterator[RepairNote]:
    for path, name in orphans.find(repo).items():
        try:
            contract = orphans.adopt(repo, path, name, by)
        except KeiyakuError as error:
            yield RepairNote(f"kei/{path.name}", error.message, error.hint, ok=False)
        else:
            message = f"the journal had lost it; it is open again on {contract.target}"
            yield RepairNote(contract.id, f"{message}, with its work and without its terms")


def _clean_up(repo: Repository, contract: Contract, progress: Progress) -> RepairNote:
    now = remove.clean_up(repo, contract.id, progress, again=True)
    if now.cleaned and now.cleaned.kept:
        return RepairNote(now.id, f"its worktree stays: {now.cleaned.kept}", ok=False)
    if now.rescued:
        return RepairNote(now.id, f"removed its worktree; its work is on {now.rescued}")
    return RepairNote(now.id, "removed its worktree")


def _try_again(repo: Repository, contract: Contract, by: Actor) -> bool:
    """A verdict on the work stands. Only what was no fault of the delivery's is tried again."""
    trouble = ""
    if contract.pushed:
        trouble = _tend(repo, contract)
    now = repo.journal.get(contract.id)
    if trouble and not now.closed:
        raise Fault("forge", f"the forge could not be asked: {trouble}")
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


def _wait_for_queue(repo: Repository, delivered: Sequence[_Delivered], progress: Progress) -> None:
    """A landing may release a contract that was looked at before it, so look until none moves."""
    while True:
        queued = [
            each for each in delivered if watch.is_queued(repo, repo.journal.get(each.before.id))
        ]
        if not queued:
            return
        for each in queued:
            contract = repo.journal.get(each.before.id)
            watch.outcome(repo, contract, None, progress, each.progress_seen)


def _what_became_of(repo: Repository, delivered: _Delivered) -> RepairNote | None:
    now = repo.journal.get(delivered.before.id)
    if now.landed:
        return RepairNote(now.id, f"landed on {now.target} as {now.landed.commit[:12]}")
    is_new = delivered.retried or now.setback != delivered.before.setback
    if now.setback and (is_new or now.pull.is_open):
        return RepairNote(now.id, now.setback.reason, now.setback.hint, ok=False)
    wants = pull_request.wants(now)
    if wants:
        (view,) = views(repo, [now])
        return RepairNote(now.id, f"{wants} on {now.pull_request}", view.next, ok=False)
    if delivered.retried:
        return RepairNote(now.id, "was tried again, and nothing blocks it now")
    return None
