"""Where a project commits its tasks, the commit that lands the work also moves its task."""

from collections.abc import Sequence

from keiyaku.contract.record.entries import TaskLink
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.git.commits import changes
from keiyaku.git.trees import Entry, Tree


def path_of(task: TaskLink | None) -> str | None:
    """Its file, from the repository's root. None for a task of another World."""
    if not task or task.world:
        return None
    return f".keiyaku/tasks/{task.id.removeprefix('task/')}.md"


def edits(repo: Repository, contract: Contract, tree: str) -> dict[str, Entry]:
    """What to change in `tree`, so that it has the contract's task as the landing leaves it."""
    path = _moved_by(repo, contract)
    files = Tree(repo.git, tree)
    if not path or path not in files.entries or not files.entries[path][0].startswith("100"):
        return {}
    text = repo.task_after_landing(contract, files.read(path) or "")
    return {path: files.entry_for(text, files.entries[path][0])}


def moved_by(repo: Repository, contracts: Sequence[Contract]) -> set[str]:
    """The files that `edits` may change. In the main checkout, the tasks' own code writes them."""
    return set(filter(None, (_moved_by(repo, contract) for contract in contracts)))


def _moved_by(repo: Repository, contract: Contract) -> str | None:
    path = path_of(contract.moves_task)
    delivery = contract.delivery
    # The user's checkout does not follow a shared branch, and the next pull would meet the edit.
    if not path or not delivery or contract.destination.shared:
        return None
    if any(change.path == path for change in changes(repo.git, delivery.base, delivery.head)):
        return None  # It is a part of the work.
    return path
