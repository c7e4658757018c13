"""Worktrees that the journal does not know, because its file was lost or restored from a backup."""

from pathlib import Path

from keiyaku.contract.commands.bind import default_target
from keiyaku.contract.record.entries import Actor, Bound
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.parse import compose, parse
from keiyaku.errors import Refused
from keiyaku.git.discover import linked_worktrees
from keiyaku.git.worktree import branch_of

LOST_TERMS = "Its terms were lost with the journal. Amend it with them, or abandon it."


def find(repo: Repository, *, journal_is_empty: bool = False) -> dict[Path, str]:
    """Each one's place, and git's name for it. An empty journal is not opened, and so not made."""
    ours = repo.worktrees.resolve()
    found = {}
    for admin, path in linked_worktrees(repo.git_dir):
        if not path.is_dir() or not path.resolve().is_relative_to(ours):
            continue
        # A bind drops its claim only once the journal has the contract, so this comes first.
        if repo.locks.claim(path.name).path.exists():
            continue
        if journal_is_empty or not repo.journal.states([f"kei/{path.name}"]):
            found[path.resolve()] = admin.name
    return found


def adopt(repo: Repository, path: Path, name: str, by: Actor) -> Contract:
    """Make it an open contract again. No file changes, and nothing lands without a review."""
    target = Target(default_target(repo, repo.world.root))
    base = repo.git.attempt("merge-base", branch_of(path.name), repo.tip(target)).stdout.strip()
    if not base:
        message = f"{path} has no branch that shares a commit with {target.name}"
        raise Refused("unrelated", message, "save what you need from it, and remove it")
    terms = parse(compose(LOST_TERMS, path.name))
    entry = Bound(terms, target, base, str(path), name, gates=None, by=by)
    id = f"kei/{path.name}"
    with repo.journal.transaction():
        if repo.journal.states([id]):  # Another `reconcile` came first.
            return repo.journal.get(id)
        return repo.journal.append(id, entry)
