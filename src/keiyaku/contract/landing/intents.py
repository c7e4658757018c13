"""The journal's side of a landing: the intent to move the target, and then the outcome.

The intent is stored before the target moves. Whoever finds one still open after a crash asks git
whether the move happened.
"""

from collections.abc import Sequence

from keiyaku.contract.record.entries import Intent, IntentDropped, Landed
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate


def intend(repo: Repository, stack: Sequence[Candidate], commits: Sequence[str]) -> list[Contract]:
    """Look at the gates a second time and store the intent, in one transaction.

    From then on, a review, an amendment or an abandonment waits for the outcome. Returns the
    members with their intent, or nothing if any of them may no longer land.
    """
    old = stack[0].parent
    with repo.journal.transaction():
        contracts = [repo.journal.get(member.contract.id) for member in stack]
        # The settings are read anew, because they may have changed while the checks ran.
        standings = repo.standings(contracts, repo.settings(), old)
        for member, contract, standing in zip(stack, contracts, standings, strict=True):
            if contract.closed or contract.revision != member.contract.revision:
                return []
            if not contract.verified or contract.verified.tree != stack[-1].tree:
                return []
            if not standing.may_land:
                return []
        return [
            repo.journal.append(contract.id, Intent(old, commits[-1], commit))
            for contract, commit in zip(contracts, commits, strict=True)
        ]


def conclude(
    repo: Repository, members: Sequence[Contract], *, landed: bool, note: str = ""
) -> None:
    """Record for all the members at once whether the target moved."""
    with repo.journal.transaction():
        for member in members:
            assert member.intent
            if landed:
                repo.journal.append(member.id, Landed(member.intent.commit, note))
            else:
                repo.journal.append(member.id, IntentDropped())
    for member in members:
        repo.watchers.notify(member.id)
