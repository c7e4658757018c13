"""A task follows its contract: started when that is bound, done when it lands, else open again."""

from typing import TYPE_CHECKING

from keiyaku.contract.record.entries import TaskLink
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.world import World

# Tasks are imported only where needed, so that commands on contracts alone start quickly.
if TYPE_CHECKING:
    from keiyaku.task.store import TaskStore


def repository(world: World) -> Repository:
    return Repository(world, on_close=_settle)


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
    return _store(repo, task).move(task.id, "in_progress", only_from=["open"])


def body_of(repo: Repository, task: TaskLink) -> str:
    return _store(repo, task).find(task.id).body


def working_on(repo: Repository, task: TaskLink) -> list[Contract]:
    return [c for c in repo.journal.live() if c.bound.task == task and not c.closed]


def _settle(repo: Repository, contract: Contract) -> None:
    task = contract.bound.task
    if not task:
        return
    if contract.landed:
        _store(repo, task).move(task.id, "done", only_from=("open", "in_progress", "on_hold"))
    elif not working_on(repo, task):
        _store(repo, task).move(task.id, "open", only_from=["in_progress"])


def _store(repo: Repository, task: TaskLink) -> "TaskStore":
    from keiyaku.task.store import TaskStore

    if task.world:
        return TaskStore(World.at(task.world))
    return TaskStore(repo.world)
