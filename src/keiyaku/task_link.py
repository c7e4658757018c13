"""A task follows its contract: started when that is bound, done when it lands, else open again.

A contract that `run` works on also follows its task: an edit amends it, and a hold stops it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keiyaku.contract.record.entries import Amended, TaskLink, TaskSeen
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.world import World

# Tasks are imported only where needed, so that commands on contracts alone start quickly.
if TYPE_CHECKING:
    from keiyaku.task.model import Task
    from keiyaku.task.store import TaskStore


def repository(world: World) -> Repository:
    return Repository(
        world, on_close=_settle, before_landing=follow, tasks_after_landing=_committed_tasks
    )


def link(repo: Repository, world: World, name: str, *, beside_others: bool) -> TaskLink:
    from keiyaku.task.model import CLOSED
    from keiyaku.task.store import TaskStore

    task = TaskStore(world).find(name)
    if task.state in CLOSED:
        raise Refused("closed", f"{task.id} is closed", f"keiyaku task reopen {task.id}")
    other_world = None
    if world != repo.world:
        other_world = str(world.root)
    made = TaskLink(task.id, other_world)
    if beside_others:
        return made
    others = working_on(repo, made)
    if others:
        hint = f"for another try beside it: keiyaku bind --fork-of {others[0].id}"
        raise Refused("task-bound", f"{task.id} is bound to {others[0].id}", hint)
    return made


def start(repo: Repository, task: TaskLink) -> bool:
    """Mark an open task as in progress, and return whether this call was the one that did."""
    return store_of(repo, task).move(task.id, "in_progress", only_from=["open"])


def body_of(repo: Repository, task: TaskLink) -> str:
    return store_of(repo, task).find(task.id).body


def issue_of(repo: Repository, task: TaskLink) -> str:
    return store_of(repo, task).read(task.id).issue


def is_in_users_words(repo: Repository, task: TaskLink) -> bool:
    return store_of(repo, task).read(task.id).is_in_users_words


def working_on(repo: Repository, task: TaskLink) -> list[Contract]:
    return [c for c in repo.journal.live() if c.bound.task == task and not c.closed]


def follow(repo: Repository, contract: Contract, *, begin: bool = False) -> Contract:
    """Put in the journal what has become of the task, whose file anybody may have edited.

    Only a contract for which a run has once said `begin` follows its task.
    """
    if not contract.bound.task or not (begin or contract.task_seen):
        return contract
    if not _changes(repo, contract):
        return contract
    from keiyaku.contract.worktree import terms_file

    with repo.journal.transaction():
        contract = repo.journal.get(contract.id)
        for entry in _changes(repo, contract):
            contract = repo.journal.append(contract.id, entry)
    terms_file.refresh(repo, contract.id)
    repo.watchers.notify(contract.id)
    return contract


def _changes(repo: Repository, contract: Contract) -> list[Amended | TaskSeen]:
    link = contract.bound.task
    if not link or contract.closed or contract.intent:
        return []
    before = contract.task_seen
    entries: list[Amended | TaskSeen] = []
    try:
        task = store_of(repo, link).read(link.id)
        seen = _as_seen(task)
        if before and (before.title, before.body) != (task.title, task.body):
            entries.append(_amendment(contract, before, task))
    except (KeiyakuError, OSError) as error:
        if not before:
            return []
        stop = f"{link.id} no longer gives it terms: {error}"
        seen = TaskSeen(before.title, before.body, stop, f"keiyaku task show {link.id}")
    if before and replace(seen, at=before.at) == before:
        return []
    return [*entries, seen]


def _as_seen(task: "Task") -> TaskSeen:
    seen = TaskSeen(task.title, task.body)
    if task.state == "on_hold":
        return replace(seen, stop=f"{task.id} is on hold", hint=f"keiyaku task resume {task.id}")
    if task.state == "drop":
        return replace(seen, stop=f"{task.id} was dropped", hint=f"keiyaku task reopen {task.id}")
    return seen


def _amendment(contract: Contract, before: TaskSeen, task: "Task") -> Amended:
    from keiyaku.contract.terms import parse, revise
    from keiyaku.contract.worktree import hidden_files

    old = parse.of_task(before.title, before.body)
    new = parse.of_task(task.title, task.body)
    terms = parse.parse(revise.with_edit(contract.terms.document, old, new))
    terms = hidden_files.with_files(terms, contract.terms.hidden_files)
    return Amended(
        terms,
        contract.chosen_gates,
        contract.after,
        waives_proof=contract.waives_proof,
        must_be_seen=revise.must_be_seen(contract.terms, terms),
        foreign_words=not task.is_in_users_words,
    )


def _settle(repo: Repository, contract: Contract) -> None:
    task = contract.moves_task
    if not task or contract.reverted:
        return
    from keiyaku import task_landing

    store = store_of(repo, task)
    if contract.landed:
        task_landing.move_files(repo, store, contract)
    elif not contract.bound.reverts and not working_on(repo, task):
        store.move(task.id, "open", only_from=["in_progress"])
    task_landing.match_git(repo, store, task)


def _committed_tasks(
    repo: Repository, contract: Contract, read: Callable[[str], str | None]
) -> dict[str, str]:
    task = contract.moves_task
    if not task or read(task.id) is None:
        return {}
    from keiyaku import task_landing

    return task_landing.committed_texts(store_of(repo, task), contract, read)


def store_of(repo: Repository, task: TaskLink) -> "TaskStore":
    from keiyaku.task.store import TaskStore

    if task.world:
        return TaskStore(World.at(task.world))
    return TaskStore(repo.world)
