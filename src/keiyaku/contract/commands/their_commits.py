"""Merging what somebody else has pushed to a pull request's branch into the worktree."""

from keiyaku.contract.commands.change import change
from keiyaku.contract.landing import head_branch, pull_requests
from keiyaku.contract.record.entries import Actor, MergeBegun
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import snapshot
from keiyaku.git.commits import Merge, is_ancestor, merge, private_commit, resolve


def bring_in(repo: Repository, contract: Contract, by: Actor) -> MergeBegun | None:
    """Returns None if the worktree has it all, or has conflicts to resolve first."""
    theirs = pull_requests.fetch_head(repo, head_branch.of(repo, contract))
    if not theirs or theirs in contract.pushed:
        return None
    with repo.locks.contract(contract.id):
        work = snapshot.take(repo, contract)
        if work.unresolved or is_ancestor(repo.git, theirs, work.head):
            return None
        # Their commits may rest on a later commit of the target's than we have seen.
        repo.tip(contract.destination, fetch=True)
        merged = _merged(repo, contract, work, theirs)
        entry = MergeBegun(work.base, merged.conflicts, theirs, by=by)
        change(repo, contract.id, lambda _: entry)
        repo.worktree(contract).begin_merge(work.head, theirs, merged, work.withheld)
    return entry


def _merged(repo: Repository, contract: Contract, work: snapshot.Snapshot, theirs: str) -> Merge:
    """The commit that we pushed is a squash, which is not in the worktree's history.

    Git would take each line that has changed since for a conflict. So the work first moves onto
    that commit's parent, and then passes for a child of it.
    """
    git = repo.git
    own = work.head
    earlier: tuple[str, ...] = ()
    ours = _last_of_ours_under(repo, contract, theirs)
    if ours and not is_ancestor(git, ours, own):
        parent = resolve(git, f"{ours}^")
        assert parent
        tree = f"{own}^{{tree}}"
        if not is_ancestor(git, parent, own):
            moved = merge(git, parent, own, work.base)
            tree = moved.tree
            earlier = moved.stages
        own = private_commit(git, tree, [own, ours], "The work")
    merged = merge(git, theirs, own, git("merge-base", own, theirs))
    return Merge(merged.tree, (*earlier, *merged.stages))


def _last_of_ours_under(repo: Repository, contract: Contract, theirs: str) -> str | None:
    for commit in reversed(contract.pushed):
        if resolve(repo.git, commit) and is_ancestor(repo.git, commit, theirs):
            return commit
    return None
