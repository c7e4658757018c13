"""A forge's issues as tasks."""

import shlex
from collections.abc import Sequence
from urllib.parse import quote

from msgspec.structs import replace

from keiyaku.errors import Usage
from keiyaku.forge import registry
from keiyaku.forge.address import of_link
from keiyaku.forge.model import Address, Forge, Issue
from keiyaku.task.importing import adding, followed, priorities, quoting
from keiyaku.task.importing.model import Batch, Incoming
from keiyaku.task.model import DEFAULT_PRIORITY, FollowedLabel, Imported, Task
from keiyaku.task.store import TaskStore
from keiyaku.world import World


def take(world: World, store: TaskStore, url: str, label: str | None) -> Imported:
    """Import one issue, or a repository's open issues with a label, which is then followed."""
    address, number = of_link(url)
    if number is not None and label is not None:
        raise Usage("usage", "--label goes with a repository's address, and this is an issue's")
    if number is None and not label:
        message = f"{address.url} is a whole repository, where anybody may have opened an issue"
        hint = f"choose by a label: keiyaku task import {shlex.quote(address.url)} --label LABEL"
        raise Usage("usage", message, hint)
    forge = registry.connect(world, address)
    if number is not None:
        issues = [forge.issue(number)]
    else:
        issues = forge.open_issues(label or "")
    with followed.editing(world) as kept:
        imported = _add(store, kept, [incoming(forge.address, issue) for issue in issues], None)
        if not label:
            return imported
        wanted = FollowedLabel(address.url, label, store.namespace)
        kept.labels = [other for other in kept.labels if not _is_same(other, wanted)]
        kept.labels.append(wanted)
    return replace(imported, follows=wanted)


def take_new(world: World, store: TaskStore, forge: Forge, label: FollowedLabel) -> Imported:
    """Import those of a label's issues that have never had a task here."""
    found = [incoming(forge.address, issue) for issue in forge.open_issues(label.label)]
    taken = followed.read(world).taken
    new = [task for task in found if adding.identity(task.source) not in taken]
    if not new:
        return Imported([], [], [])
    with followed.editing(world) as kept:
        if label not in kept.labels:  # It was given up while the forge answered.
            return Imported([], [], [])
        return _add(store, kept, new, label.namespace)


def incoming(address: Address, issue: Issue) -> Incoming:
    # The forge's own spelling is the same however it was asked, even by a repository's old name.
    source = quote(issue.url, safe=":/%[]", errors="replace")
    if not Task(id="", title="", source=source).issue:
        source = f"{address.url}/issues/{issue.number}"
    ranks = [rank for rank in map(priorities.of_label, issue.labels) if rank is not None]
    task = Incoming(
        source=source,
        place=source,
        title=quoting.title(issue.title, f"Issue {issue.number}"),
        body=quoting.body(f"issue {issue.number}, by {issue.author}", issue.title, issue.body),
        priority=min(ranks, default=DEFAULT_PRIORITY),
    )
    if issue.state == "closed":
        return replace(task, state="done", note="Its issue was closed already.")
    return task


def _add(
    store: TaskStore, kept: followed.Followed, tasks: Sequence[Incoming], namespace: str | None
) -> Imported:
    batch = Batch()
    batch.tasks += tasks
    imported = adding.add(store, batch, namespace)
    kept.taken.update(adding.identity(task.source) for task in tasks)
    return imported


def _is_same(one: FollowedLabel, other: FollowedLabel) -> bool:
    return one.label == other.label and one.repository.lower() == other.repository.lower()
