"""Moving a target that is shared through a remote."""

from collections.abc import Sequence

from keiyaku.contract.landing import intents
from keiyaku.contract.landing.late_landings import holds
from keiyaku.contract.record.entries import Intent, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.git.remote import RemoteBranch

MOST_PUSHES = 20


def push(
    repo: Repository, branch: RemoteBranch, members: Sequence[Contract], old: str, new: str
) -> bool:
    """Move the remote's branch from `old` to `new`, and return whether the members landed."""
    complaint = branch.push(repo.git, repo.git_dir, new, only_from=old)
    if complaint is None:
        intents.conclude(repo, members, landed=True)
        return True
    tip = learn_outcome(repo, members, new)
    if tip is None:
        return False
    if holds(repo, tip, new):
        return True
    for member in members:
        if tip == old:  # Nobody else pushed first, so the remote refused ours.
            reason = f"{branch.remote} refused the push: {complaint}"
            hint = (
                "if that branch takes only pull requests, go on with: "
                f"keiyaku amend {member.id} --pull-request"
            )
            repo.record(member, Setback("blocked", reason, hint))
        elif _count_pushes(repo, member) >= MOST_PUSHES:
            reason = f"{member.target} moved before each of {MOST_PUSHES} pushes"
            hint = f"try again with: keiyaku deliver {member.id}"
            repo.record(member, Setback("blocked", reason, hint))
    return False


def learn_outcome(repo: Repository, members: Sequence[Contract], new: str) -> str | None:
    """Ask the remote whether a push arrived, because a lost reply proves nothing.

    Returns the remote's tip, or None if the remote could not be asked.
    """
    try:
        tip = repo.tip(members[0].destination, fetch=True)
    except KeiyakuError as error:
        hint = "whether it landed will be found out by: keiyaku reconcile"
        for member in members:
            repo.record(member, Setback("fault", error.message, hint))
        return None
    intents.conclude(repo, members, landed=holds(repo, tip, new))
    return tip


def _count_pushes(repo: Repository, contract: Contract) -> int:
    pushes = [
        entry
        for number, entry in repo.journal.entries(contract.id)
        if number > contract.revision and isinstance(entry, Intent)
    ]
    return len(pushes)
