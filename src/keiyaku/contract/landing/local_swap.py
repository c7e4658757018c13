"""Moving a local target: swap its ref, and update the user's checkouts of it.

The work has landed from the moment of the swap, whatever happens to the checkouts afterwards.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from keiyaku.contract.landing import intents, task_files
from keiyaku.contract.landing.late_landings import holds
from keiyaku.contract.record.entries import IntentDropped, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.errors import KeiyakuError
from keiyaku.git import commits
from keiyaku.git.update_checkouts import Follower, InTheWay, followers, left_held
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import first_few

# Git does not always give the system's reason when a write fails.
NO_ROOM = lazy_pattern("(?i)no space left|quota exceeded|out of diskspace|unable to write")


def swap(
    repo: Repository, stack: Sequence[Candidate], members: Sequence[Contract], new: str
) -> bool:
    """Move the target to `new`, and return whether it moved. `members` hold the intent."""
    old = stack[0].parent
    ref = members[0].destination.ref
    checkouts: list[Follower] = []
    note = ""
    try:
        with repo.locks.worktrees():
            checkouts = followers(repo.git, ref, repo.worktrees)
        _spare_task_files(repo, checkouts, task_files.moved(repo, members, old, new))
        for checkout in checkouts:
            checkout.hold()
            checkout.rehearse(old, new)
        reason = f"keiyaku: land {first_few([member.id for member in members])}"
        swapped = commits.swap(repo.git, ref, old, new, reason)
        if swapped:
            note = _update(checkouts, old, new, resuming=False)
    except InTheWay as obstacle:
        _release(checkouts)
        _block(repo, stack, obstacle)
        return False
    _release(checkouts)
    intents.conclude(repo, members, landed=swapped, note=note)
    return swapped


def resume(repo: Repository, members: Sequence[Contract], old: str, new: str) -> None:
    """Find out whether an interrupted swap happened, and finish what it left."""
    ref = members[0].destination.ref
    tip = commits.resolve(repo.git, ref)
    landed = tip is not None and holds(repo, tip, new)
    with repo.locks.worktrees():
        checkouts = left_held(repo.git, ref, repo.worktrees)
    note = ""
    if tip and landed:
        _spare_task_files(repo, checkouts, task_files.moved(repo, members, old, new))
        note = _update(checkouts, old, tip, resuming=True)
    _release(checkouts)
    intents.conclude(repo, members, landed=landed, note=note)


def _spare_task_files(repo: Repository, checkouts: Sequence[Follower], paths: set[str]) -> None:
    """A task's file says `in_progress` by now, and may hold the user's edits as well."""
    for checkout in checkouts:
        if checkout.path.resolve() == repo.world.root.resolve():
            checkout.index_only = paths


def _update(checkouts: Sequence[Follower], old: str, new: str, *, resuming: bool) -> str:
    """A landing is final, so a checkout that fails to follow it is only reported."""
    notes = []
    for checkout in checkouts:
        try:
            if resuming:
                checkout.hold()
                checkout.resume(old, new)
            else:
                checkout.follow(old, new)
            notes += checkout.left_to_do(old, new)
        except (KeiyakuError, InTheWay, OSError) as error:
            if NO_ROOM.search(str(error)):
                # A full disk is temporary. The lock and the intent stay, so this is tried again.
                raise
            notes.append(
                f"{checkout.path} did not follow ({error}); move your own changes aside, then "
                f"run there: git read-tree -m -u {old[:12]} {new[:12]}"
            )
    return "\n".join(notes)


def _release(checkouts: Sequence[Follower]) -> None:
    for checkout in checkouts:
        checkout.release()


def _block(repo: Repository, stack: Sequence[Candidate], obstacle: InTheWay) -> None:
    """Set back the members that write where the obstacle is, or all of them if none does."""
    blocked = [_in_the_way(obstacle.paths, member.paths) for member in stack]
    for member, paths in zip(stack, blocked, strict=True):
        if paths:
            fix = "commit, move or undo them"
        elif not any(blocked):
            fix = "finish that"
        else:
            repo.record(member.contract, IntentDropped())
            continue
        hint = f"{fix}, then try again with: keiyaku deliver {member.contract.id}"
        reason = f"{obstacle} {first_few(paths)}".rstrip()
        repo.record(member.contract, Setback("blocked", reason, hint, paths))


def _in_the_way(obstacles: Sequence[str], written: Sequence[str]) -> tuple[str, ...]:
    """The obstacles that are at, above or below a written path."""
    files = {PurePosixPath(path) for path in written}
    occupied = set(files)
    for file in files:
        occupied.update(file.parents)
    found = []
    for obstacle in obstacles:
        path = PurePosixPath(obstacle)
        if path in occupied or not files.isdisjoint(path.parents):
            found.append(obstacle)
    return tuple(found)
