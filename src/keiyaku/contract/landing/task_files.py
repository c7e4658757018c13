"""Where a project commits its tasks, the commit that lands the work also moves its task."""

from collections.abc import Sequence

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.git.commits import changes, resolve
from keiyaku.git.trees import Entry, Tree

FOLDER = ".keiyaku/tasks/"


def path_of(task: str) -> str:
    return f"{FOLDER}{task.removeprefix('task/')}.md"


def edits(repo: Repository, contract: Contract, tree: str) -> dict[str, Entry]:
    """What to change in `tree`, so that it has the tasks as the contract's landing leaves them."""
    task = contract.moves_task
    # The user's checkout does not follow a shared branch, and the next pull would meet the edit.
    if not task or task.world or contract.destination.shared:
        return {}
    files = Tree(repo.git, tree)

    def read(id: str) -> str | None:
        entry = files.entries.get(path_of(id))
        if not entry or not entry[0].startswith("100"):
            return None
        return files.read(path_of(id))

    found = {}
    for id, text in repo.tasks_after_landing(repo, contract, read).items():
        path = path_of(id)
        if path not in _delivered(repo, [contract]):
            found[path] = files.entry_for(text, files.entries[path][0])
    return found


def moved(repo: Repository, contracts: Sequence[Contract], old: str, new: str) -> set[str]:
    """The files that `edits` changed when these contracts took the target from `old` to `new`."""
    if not any(contract.moves_task for contract in contracts):
        return set()
    paths = {c.path for c in changes(repo.git, old, new) if c.path.startswith(FOLDER)}
    if not paths:
        return set()
    return paths - _delivered(repo, contracts)


def moved_by_landing(repo: Repository, contract: Contract) -> set[str]:
    assert contract.landed
    return moved(repo, [contract], f"{contract.landed.commit}^", contract.landed.commit)


def _delivered(repo: Repository, contracts: Sequence[Contract]) -> set[str]:
    """A task's file may be a part of the work, and is then left as it was delivered."""
    paths: set[str] = set()
    for delivery in (contract.delivery for contract in contracts):
        if delivery and resolve(repo.git, delivery.head):
            paths.update(c.path for c in changes(repo.git, delivery.base, delivery.head))
    return paths
