"""What a landing or a revert does to its task and the groups above it: on disk, and in git."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from keiyaku.contract.landing import task_files
from keiyaku.contract.record.entries import TaskLink
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.task import committed, files
from keiyaku.task.model import CLOSED, Row, State, Task
from keiyaku.task.store import TaskStore

ReadCommitted = Callable[[str], str | None]


def move_files(repo: Repository, store: TaskStore, contract: Contract) -> None:
    """Safe to repeat. A run closes groups by itself, unless the landing's commit has done so."""
    link = contract.moves_task
    assert link
    if not contract.bound.reverts:
        store.move(link.id, "done", only_from=("open", "in_progress", "on_hold"))
        for parent in _parents(store, link.id):
            if task_files.path_of(parent.id) in task_files.moved_by_landing(repo, contract):
                store.move(parent.id, "done", only_from=["open"])
        return
    groups = list(_reopened_groups(store, link.id))
    # One edit opens the task and says why, since a watching run may take it at once.
    with store.editing() as edit:
        task = edit.get(link.id)
        after = _after_landing(contract, task)
        if after != task:
            edit.put(after)
            for id in groups:
                edit.put(replace(edit.get(id), state="open"))


def match_git(repo: Repository, store: TaskStore, link: TaskLink) -> None:
    """A task that stands as it is committed should not show as changed for its times alone."""
    if link.world:
        return
    for id in (link.id, *(parent.id for parent in _parents(store, link.id))):
        in_git = repo.git.attempt("cat-file", "blob", f"HEAD:{task_files.path_of(id)}")
        if in_git.code:
            return
        store.match_committed(id, in_git.stdout)


def committed_texts(store: TaskStore, contract: Contract, read: ReadCommitted) -> dict[str, str]:
    link = contract.moves_task
    assert link
    store.refresh()
    changes: dict[str, Callable[[Task], Task]] = {link.id: partial(_after_landing, contract)}
    if contract.bound.reverts:
        changes |= dict.fromkeys(_reopened_groups(store, link.id), partial(_in_state, "open"))
    else:
        changes |= dict.fromkeys(_closed_groups(store, link.id, read), partial(_in_state, "done"))
    texts = {}
    for id, change in changes.items():
        text = read(id)
        if text is not None:
            texts[id] = committed.edited(text, id, change)
    return texts


def has_work_of_its_own(body: str) -> bool:
    """Whether a parent has criteria or checks, and so does more than group."""
    from keiyaku.contract.terms.markdown import Outline  # It loads markdown-it.

    outline = Outline(body)
    for section in outline.sections():
        if section.heading.key.endswith(("criteria", "verification")) and outline.body(section):
            return True
    return False


def _in_state(state: State, task: Task) -> Task:
    return replace(task, state=state)


def _after_landing(contract: Contract, task: Task) -> Task:
    undone = contract.bound.reverts
    if not undone:
        return replace(task, state="done")
    told = f"{undone.contract} landed as {undone.commit[:12]}, and {contract.id} reverted it."
    if told in task.body:
        return task
    note = f"## Reverted\n{told} Read that commit, and do not simply repeat it."
    if undone.reason:
        note += f"\nWhy: {undone.reason}"
    task = replace(task, body=f"{task.body}\n\n{note}".lstrip("\n"))
    if task.state != "done":
        return task
    return replace(task, state="open")


def _parents(store: TaskStore, id: str) -> Iterator[Row]:
    """Nearest first. Hand edits may have made a cycle of them."""
    seen = {id}
    row = store.row(id)
    while row and row.parent and row.parent not in seen:
        seen.add(row.parent)
        row = store.row(row.parent)
        if row:
            yield row


def _reopened_groups(store: TaskStore, id: str) -> Iterator[str]:
    store.refresh()
    for parent in _parents(store, id):
        if parent.state != "done" or has_work_of_its_own(store.read(parent.id).body):
            return
        yield parent.id


def _closed_groups(store: TaskStore, id: str, read: ReadCommitted) -> Iterator[str]:
    """The groups whose last open part is this task."""
    for parent in _parents(store, id):
        if not parent.ready or has_work_of_its_own(store.read(parent.id).body):
            return
        others = [row for row in store.rows("all") if row.parent == parent.id and row.id != id]
        if not all(row.state in CLOSED or _is_done(row.id, read) for row in others):
            return
        yield parent.id
        id = parent.id


def _is_done(id: str, read: ReadCommitted) -> bool:
    """Its file on disk lags behind if it landed a moment ago, or lands in the same stack."""
    with suppress(Refused):
        return files.parse(read(id) or "", id, id).state == "done"
    return False
