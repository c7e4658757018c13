"""What was built on a landing, and so may miss it once it is reverted."""

from keiyaku import graph, task_link
from keiyaku.api.contract_results import Dependent
from keiyaku.contract.landing import task_files
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.git.commits import changes, resolve
from keiyaku.system.text import first_few


def built_on(repo: Repository, original: Contract) -> tuple[Dependent, ...]:
    """Tasks that need its task, and contracts that came after it or changed its files later."""
    tasks = _tasks(repo, original)
    task_ids = {task.id for task in tasks}
    everything = repo.journal.all()
    after = graph.reverse({contract.id: contract.after for contract in everything})
    waiters = graph.reachable(after, [original.id])
    own_paths = _paths(repo, original)
    found = []
    for contract in everything:
        is_gone = contract.state == "abandoned" or contract.reverted or contract.bound.reverts
        if is_gone or contract.id == original.id:
            continue
        task = contract.bound.task
        if contract.id in waiters:
            found.append(Dependent(contract.id, contract.state, "was bound to come after it"))
        elif task and task.id in task_ids:
            found.append(Dependent(contract.id, contract.state, f"is for {task.id}"))
        elif _landed_later(contract, original):
            shared = sorted(own_paths & _paths(repo, contract))
            if shared:
                found.append(Dependent(contract.id, "landed", f"changed {first_few(shared, 3)}"))
    return (*found, *tasks)


def _tasks(repo: Repository, original: Contract) -> list[Dependent]:
    link = original.bound.task
    if not link:
        return []
    store = task_link.store_of(repo, link)
    store.refresh()
    rows = store.rows("all")
    needing = graph.reachable(graph.reverse({row.id: row.needs for row in rows}), [link.id])
    wanted = [row for row in rows if row.id in needing and row.state != "drop"]
    return [Dependent(row.id, row.state, f"needs {link.id}") for row in wanted]


def _landed_later(contract: Contract, original: Contract) -> bool:
    if not contract.landed or not original.landed or contract.target != original.target:
        return False
    return contract.landed.at > original.landed.at


def _paths(repo: Repository, contract: Contract) -> set[str]:
    if not contract.landed or not resolve(repo.git, contract.landed.commit):
        return set()
    commit = contract.landed.commit
    paths = {change.path for change in changes(repo.git, f"{commit}^", commit)}
    return paths - task_files.moved_by_landing(repo, contract)
