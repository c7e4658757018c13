"""Writing a batch as tasks. What has a task already, in whatever state, is left as it is."""

import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from keiyaku import graph
from keiyaku.errors import Refused
from keiyaku.task.importing.model import Batch, Incoming, ancestors
from keiyaku.task.model import CLOSED, Imported, ImportedTask, Task
from keiyaku.task.store import TaskEdit, TaskStore

_FRONT_MATTER_END = rb"\n---[ \t\r]*\n"
_SOURCE = rb"""(?m)^["']?source["']? *:\s*["']?([^\s"']+)"""


def add(store: TaskStore, batch: Batch, namespace: str | None = None) -> Imported:
    """The tasks' lock is held from the look at what is there until all is written."""
    batch.refuse_if_faulty()
    with store.editing(hints=False) as edit:
        ids = _ids_by_source(store)
        new: dict[str, Incoming] = {}
        there = []
        for task in batch.tasks:
            key = identity(task.source)
            if key in ids:
                there.append(ImportedTask(ids[key], task.source))
            else:
                new.setdefault(key, task)
        _find_cycles(new, batch)
        # A parent without its parts would look ready, so it comes last in case of a kill.
        for key in sorted(new, key=lambda key: -len(ancestors(key, new))):
            id = edit.new_id(f"{new[key].name} {new[key].title}", namespace)
            ids[key] = edit.put(Task(id=id, title=new[key].title)).id
        for task in new.values():
            _put(edit, task, ids, batch)
        batch.refuse_if_faulty()
    added = [ImportedTask(ids[key], task.source) for key, task in new.items()]
    return Imported(added, there, batch.notes)


def identity(source: str) -> str:
    """What all spellings of one source have in common."""
    issue = re.fullmatch(r"(?i)https?://(?:www\.)?(.+?)(?:/-)?/(?:issues|work_items)/(\d+)", source)
    if not issue:
        return source
    return f"{issue[1].lower()}#{issue[2]}"


def _ids_by_source(store: TaskStore) -> dict[str, str]:
    """The files are searched and not parsed, so that one with a fault in it still counts."""
    found: dict[str, str] = {}
    for id in store.ids():
        with suppress(OSError):
            front = re.split(_FRONT_MATTER_END, store.path(id).read_bytes().lstrip(), maxsplit=1)[0]
            source = re.search(_SOURCE, front)
            if source and not _only_seems_to_have_one(store, id, front):
                found.setdefault(identity(source[1].decode(errors="replace")), id)
    return found


def _only_seems_to_have_one(store: TaskStore, id: str, front: bytes) -> bool:
    """A worker could put the line inside a quoted value, to keep an issue from being taken."""
    if b"createdBy" not in front:
        return False
    try:
        return not store.read(id).source
    except Refused:
        return False


def _find_cycles(new: Mapping[str, Incoming], batch: Batch) -> None:
    needs = {key: [need for need in task.needs if need in new] for key, task in new.items()}
    parents = {key: [task.parent] for key, task in new.items() if task.parent}
    for relation, edges in (("needs", needs), ("is under", parents)):
        for way in graph.cycles(edges):
            names = f" {relation} ".join(new[key].name for key in way)
            batch.faults.append(f"{new[way[0]].place}: a cycle: {names}")


def _put(edit: TaskEdit, task: Incoming, ids: Mapping[str, str], batch: Batch) -> None:
    for source in (*task.needs, task.parent):
        if source and source not in ids:
            name = unquote(source.partition(":")[2].rpartition("/")[2])
            problem = f"{task.place}: {task.name} refers to {name}, which does not exist"
            # Old trackers are full of these. They do harm only where a run could take the task.
            if task.state in (*CLOSED, "on_hold"):
                batch.notes.append(f"{problem}; that is left out, since its state is {task.state}")
            else:
                batch.faults.append(problem)
    made = Task(
        id=ids[identity(task.source)],
        title=task.title,
        state=task.state,
        priority=task.priority,
        needs=tuple(dict.fromkeys(ids[need] for need in task.needs if need in ids)),
        parent=ids.get(task.parent or ""),
        relates=tuple(dict.fromkeys(ids[other] for other in task.relates if other in ids)),
        note=task.note,
        source=task.source,
        body=task.body,
    )
    edit.put(made)
