"""Landing a stack that has passed: by a local swap, by a push, or by a pull request.

Only the holder of the target's driver lock moves the target or finishes an intent.
"""

from collections.abc import Sequence

from keiyaku.contract.exam import gate as exam
from keiyaku.contract.landing import (
    commit_message,
    intents,
    local_swap,
    push,
    task_files,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.git.commits import public_commit
from keiyaku.git.trees import Entry, Tree


def land(repo: Repository, stack: Sequence[Candidate]) -> bool:
    """Whether the stack landed. If not, its members are queued, proposed or set back."""
    old = stack[0].parent
    target = stack[0].contract.destination
    for member in stack:
        repo.notify_landing(member.contract)
    if target.pull_request:
        _propose(repo, stack[0])
        return False
    commits = _make_commits(repo, stack)
    members = intents.intend(repo, stack, commits)
    if not members:
        return False
    if target.shared:
        return push.push(repo, target.shared, members, old, commits[-1])
    return local_swap.swap(repo, stack, members, commits[-1])


def finish_intents(repo: Repository, contracts: Sequence[Contract]) -> None:
    """Finish or undo the landings that a crash or a fault cut short."""
    moves: dict[tuple[str, str], list[Contract]] = {}
    for contract in contracts:
        if contract.intent:
            moves.setdefault((contract.intent.old, contract.intent.new), []).append(contract)
    for (old, new), members in sorted(moves.items()):
        if members[0].destination.shared:
            push.learn_outcome(repo, members, new)
        else:
            local_swap.resume(repo, members, old, new)


def _make_commits(repo: Repository, stack: Sequence[Candidate]) -> list[str]:
    """One commit for each member, each on top of the one before."""
    commits = []
    parent = stack[0].parent
    settings = repo.settings()
    tasks: dict[str, Entry] = {}
    for member, tree in zip(stack, exam.trees_to_land(repo, stack), strict=True):
        tasks |= task_files.edits(repo, member.contract, _edited(repo, tree, tasks))
        tree = _edited(repo, tree, tasks)
        message = commit_message.compose(repo.journal.get(member.contract.id), settings)
        parent = public_commit(repo.git, tree, parent, message)
        commits.append(parent)
    return commits


def _edited(repo: Repository, tree: str, edits: dict[str, Entry]) -> str:
    if not edits:
        return tree
    return Tree(repo.git, tree).edited(edits)


def _propose(repo: Repository, member: Candidate) -> None:
    """A pull request has no intent, so its second look at the gates is taken here."""
    contract = repo.journal.get(member.contract.id)
    if contract.revision != member.contract.revision:
        return
    (standing,) = repo.standings([contract], repo.settings(), member.parent)
    if standing.may_land:
        from keiyaku.contract.landing import pull_requests  # Other landings load no forge's code.

        (tree,) = exam.trees_to_land(repo, [member])
        pull_requests.propose(repo, contract, member.parent, tree)
