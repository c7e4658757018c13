"""Moving the target: store the intent, swap the ref, and let the user's checkouts follow.

The swap is the commit point. Whoever finds an intent still open asks git whether it happened.
Only the holder of the target's lock moves the target or finishes an intent.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from keiyaku.contract.landing import commit_message
from keiyaku.contract.record.entries import Intent, IntentDropped, Landed, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.errors import KeiyakuError
from keiyaku.git import commits
from keiyaku.git.packing import pack_loose_objects
from keiyaku.git.remote import RemoteBranch
from keiyaku.git.update_checkouts import Follower, InTheWay, followers, left_held
from keiyaku.system.text import first_few

MOST_PUSHES = 20
# Git does not always give the system's reason when a write fails.
NO_ROOM = re.compile("(?i)no space left|quota exceeded|out of diskspace|unable to write")


def land(repo: Repository, stack: Sequence[Candidate]) -> bool:
    """Whether the stack landed. If not, its members are still queued, or have been set back."""
    old, target = stack[0].parent, stack[0].contract.target
    aim = stack[0].contract.aim
    if aim.pull_request:
        return _propose(repo, stack[0])
    made: list[str] = []
    for member in stack:
        text = commit_message.compose(repo.journal.get(member.contract.id))
        made.append(commits.public_commit(repo.git, member.tree, made[-1] if made else old, text))
    pack_loose_objects(repo.git_dir)
    members = _intend(repo, stack, made)
    if not members:
        return False
    if aim.shared:
        return _push(repo, aim.shared, members, old, made[-1])
    held: list[Follower] = []
    try:
        held = _followers(repo, target)
        for follower in held:
            follower.hold()
            follower.rehearse(old, made[-1])
        reason = f"keiyaku: land {first_few([member.id for member in members])}"
        swapped = commits.swap(repo.git, f"refs/heads/{target}", old, made[-1], reason)
        note = _follow(held, old, made[-1], resuming=False) if swapped else ""
    except InTheWay as obstacle:
        _release(held)
        _block(repo, stack, obstacle)
        return False
    _release(held)
    _conclude(repo, members, swapped, note)
    return swapped


def finish_intents(repo: Repository, contracts: Sequence[Contract]) -> None:
    """Finish or undo the landings that a crash or a fault cut short."""
    intending = [contract for contract in contracts if contract.intent]
    for (old, new), group in groupby(sorted(intending, key=_move), _move):
        members = list(group)
        target = members[0].target
        if members[0].aim.shared:
            _learn_outcome(repo, members, new)
            continue
        tip = commits.resolve(repo.git, f"refs/heads/{target}")
        landed = bool(tip and _holds(repo, tip, new))
        with repo.locks.worktrees():
            held = left_held(repo.git, f"refs/heads/{target}", repo.worktrees)
        note = _follow(held, old, tip, resuming=True) if landed and tip else ""
        _release(held)
        _conclude(repo, members, landed, note)


def settle_doubt(repo: Repository, contract: Contract, tip: str) -> bool:
    """Whether a push that was never heard of again did go through."""
    doubt = contract.doubt
    return bool(doubt and _holds(repo, tip, doubt.new) and landed_as(repo, contract, doubt.commit))


def require_outcome(repo: Repository, contract: Contract) -> Contract:
    """The contract, once the remote has said what became of a push that is in doubt."""
    if contract.doubt and not contract.closed and not contract.intent:
        settle_doubt(repo, contract, repo.tip(contract.aim, fetch=True))
    return repo.journal.get(contract.id)


def landed_as(repo: Repository, contract: Contract, commit: str) -> bool:
    """Record a landing that is learned of late, when a newer delivery may have been made."""
    git, delivery, note = repo.git, contract.delivery, ""
    assert delivery
    with_delivery = commits.merge(git, commit, delivery.head, delivery.base)
    if with_delivery.tree != commits.tree_of(git, commit):
        git("update-ref", f"refs/keiyaku/rescued/{contract.slug}", delivery.head)
        note = "what landed is not all of its last delivery"
    return repo.record(contract, Landed(commit, note))


def _holds(repo: Repository, tip: str, commit: str) -> bool:
    return bool(commits.resolve(repo.git, commit)) and commits.is_ancestor(repo.git, commit, tip)


def _propose(repo: Repository, member: Candidate) -> bool:
    from keiyaku.contract.landing import pull_requests

    now = repo.journal.get(member.contract.id)
    if (
        now.revision == member.contract.revision
        and repo.standings([now], repo.settings(), member.parent)[0].may_land
    ):
        pull_requests.propose(repo, now, member.parent, member.tree)
    return False


def _push(
    repo: Repository, branch: RemoteBranch, members: list[Contract], old: str, new: str
) -> bool:
    said = branch.push(repo.git, repo.git_dir, new, only_from=old)
    if said is None:
        _conclude(repo, members, True, "")
        return True
    tip = _learn_outcome(repo, members, new)
    for member in members if tip == old else ():  # Nobody came first, so it was refused.
        hint = (
            "if that branch takes only pull requests, go on with: "
            f"keiyaku amend {member.id} --pull-request"
        )
        repo.record(member, Setback("blocked", f"{branch.remote} refused the push: {said}", hint))
    landed = bool(tip and _holds(repo, tip, new))
    for member in members if tip and tip != old and not landed else ():
        if _pushes(repo, member) >= MOST_PUSHES:
            reason = f"{member.target} moved before each of {MOST_PUSHES} pushes"
            hint = f"try again with: keiyaku deliver {member.id}"
            repo.record(member, Setback("blocked", reason, hint))
    return landed


def _pushes(repo: Repository, contract: Contract) -> int:
    entries = repo.journal.entries(contract.id)
    return sum(isinstance(entry, Intent) for at, entry in entries if at > contract.revision)


def _learn_outcome(repo: Repository, members: Sequence[Contract], new: str) -> str | None:
    """Ask the remote whether a push arrived, and return its tip. A lost reply proves nothing."""
    try:
        tip = repo.tip(members[0].aim, fetch=True)
    except KeiyakuError as error:
        for member in members:
            hint = "whether it landed will be found out by: keiyaku reconcile"
            repo.record(member, Setback("fault", error.message, hint))
        return None
    _conclude(repo, members, _holds(repo, tip, new), "")
    return tip


def _move(contract: Contract) -> tuple[str, str]:
    assert contract.intent
    return contract.intent.old, contract.intent.new


def _intend(repo: Repository, stack: Sequence[Candidate], made: list[str]) -> list[Contract]:
    """Test the gates again and store the intent, in one transaction. From then on, a review, an
    amendment or an abandonment waits for the outcome."""
    old = stack[0].parent
    with repo.journal.transaction():
        now = [repo.journal.get(member.contract.id) for member in stack]
        for member, contract, standing in zip(
            stack, now, repo.standings(now, repo.settings(), old), strict=True
        ):
            same = contract.revision == member.contract.revision and not contract.closed
            on_this_tree = contract.verified and contract.verified.tree == stack[-1].tree
            if not (same and on_this_tree and standing.may_land):
                return []
        return [
            repo.journal.append(contract.id, Intent(old, made[-1], commit))
            for contract, commit in zip(now, made, strict=True)
        ]


def _followers(repo: Repository, target: str) -> list[Follower]:
    with repo.locks.worktrees():
        return followers(repo.git, f"refs/heads/{target}", repo.worktrees)


def _follow(held: Sequence[Follower], old: str, new: str, *, resuming: bool) -> str:
    """A landing is final, so a checkout that fails to follow is only reported."""
    notes = []
    for follower in held:
        try:
            if resuming:
                follower.hold()
                follower.resume(old, new)
            else:
                follower.follow(old, new)
            notes += follower.left_to_do(old, new)
        except (KeiyakuError, InTheWay, OSError) as error:
            if NO_ROOM.search(str(error)):
                raise  # That will pass. The lock and the intent stay, so it is tried again.
            notes.append(
                f"{follower.path} did not follow ({error}); move your own changes aside, then "
                f"run there: git read-tree -m -u {old[:12]} {new[:12]}"
            )
    return "\n".join(notes)


def _release(held: Sequence[Follower]) -> None:
    for follower in held:
        follower.release()


def _conclude(repo: Repository, members: Sequence[Contract], landed: bool, note: str) -> None:
    with repo.journal.transaction():
        for member in members:
            assert member.intent
            entry = Landed(member.intent.commit, note) if landed else IntentDropped()
            repo.journal.append(member.id, entry)
    for member in members:
        repo.watchers.notify(member.id)


def _block(repo: Repository, stack: Sequence[Candidate], obstacle: InTheWay) -> None:
    """Only those who write where the obstacle is have to wait for it."""

    def meet(a: str, b: str) -> bool:
        return f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/")

    blocked = {
        member.contract.id: tuple(
            path for path in obstacle.paths if any(meet(path, own) for own in member.paths)
        )
        for member in stack
    }
    for member in stack:
        id, paths = member.contract.id, blocked[member.contract.id]
        if paths or not any(blocked.values()):
            fix = "commit, move or undo them" if paths else "finish that"
            hint = f"{fix}, then try again with: keiyaku deliver {id}"
            reason = f"{obstacle} {first_few(paths)}".rstrip()
            repo.record(member.contract, Setback("blocked", reason, hint, paths))
        else:
            repo.record(member.contract, IntentDropped())
