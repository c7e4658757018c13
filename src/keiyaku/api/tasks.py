"""The operations that change tasks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.api.operation import Listing, operation
from keiyaku.api.task_queries import TaskQueries
from keiyaku.errors import Refused, Usage
from keiyaku.task import files
from keiyaku.task.model import FollowedLabel, Imported, State, Task, id_of
from keiyaku.task.store import TaskEdit

Verb = Literal["start", "stop", "hold", "resume", "done", "drop", "reopen"]


class Move(Struct, frozen=True):
    """The state that a verb gives a task, and the states that it takes a task from."""

    to: State
    sources: tuple[State, ...]


MOVES: dict[Verb, Move] = {
    "start": Move("in_progress", ("open",)),
    "stop": Move("open", ("in_progress",)),
    "hold": Move("on_hold", ("open", "in_progress")),
    "resume": Move("open", ("on_hold",)),
    "done": Move("done", ("open", "in_progress", "on_hold")),
    "drop": Move("drop", ("open", "in_progress", "on_hold")),
    "reopen": Move("open", ("done", "drop")),
}
# The moves that lead from a new task on hold to each state. A worker needs the right to them.
MOVES_FROM_HOLD: dict[State, tuple[Verb, ...]] = {
    "on_hold": (),
    "open": ("resume",),
    "in_progress": ("resume", "start"),
    "done": ("done",),
    "drop": ("drop",),
}


class Tasks(TaskQueries):
    """A task is named by its id, or by the end of it where that is unambiguous."""

    @operation("task.add", needs="task.add")
    def add(
        self,
        title: str | None = None,
        *,
        document: str | None = None,
        priority: int | None = None,
        needs: Sequence[str] = (),
        parent: str | None = None,
        body: str | None = None,
        namespace: str | None = None,
        state: State | None = None,
        note: str | None = None,
        relates: Sequence[str] = (),
        supersedes: Sequence[str] = (),
    ) -> Task:
        """Add a task, from a title or from the text of a task file without id and times.

        `relates` and `supersedes` only point to other tasks, and hold nothing up.
        """
        if (title is None) == (document is None):
            raise Usage("usage", "a task needs a title or a document, and not both")
        if document:
            from keiyaku.task import foreign  # It loads yaml, which a title does not need.

            foreign.refuse_keys_of_other_tools(document)
            draft = files.parse(document, "", "the document")
        else:
            draft = Task(id="", title=title or "")
        if priority is not None:
            draft = replace(draft, priority=priority)
        if body is not None:
            draft = replace(draft, body=body)
        if note is not None:
            draft = replace(draft, note=note)
        template = self._template()
        if self.session.worker:
            if draft.source:
                message = "a worker may not give a task a `source`, since a merge closes that issue"
                raise Refused("not-allowed", message, "leave that key out")
            draft = replace(draft, state=template.state)
        if state is not None:
            self._require_right_to_begin_as(state)
            draft = replace(draft, state=state)
        # Parsing made whole ids of the document's needs, but they may have been typed as endings.
        need_names = [need.removeprefix("task/") for need in draft.needs]
        need_names += needs
        with self._store.editing() as edit:
            task = replace(
                draft,
                id=edit.new_id(draft.title, namespace),
                needs=tuple(dict.fromkeys(edit.resolve(name) for name in need_names)),
                parent=_parent_id(edit, parent or draft.parent),
                relates=_new_links(edit, draft.relates, relates),
                supersedes=_new_links(edit, draft.supersedes, supersedes),
                created_by=template.created_by,
                created_at="",
            )
            self._refuse_workers_waiver([task])
            return edit.put(task, source=document)

    @operation("task.update", needs="task.update")
    def update(
        self,
        tasks: Sequence[str],
        *,
        title: str | None = None,
        priority: int | None = None,
        needs: Sequence[str] = (),
        drop_needs: Sequence[str] = (),
        relates: Sequence[str] = (),
        drop_relates: Sequence[str] = (),
        supersedes: Sequence[str] = (),
        drop_supersedes: Sequence[str] = (),
        parent: str | None = None,
        no_parent: bool = False,
        body: str | None = None,
        append: str | None = None,
        note: str | None = None,
        was: Mapping[str, str | int | None] | None = None,
    ) -> Listing[Task]:
        """Change tasks. `needs`, `relates` and `supersedes` are added, and `append` goes at the end
        of the body. An empty `parent` is the same as `no_parent`. Ids never change.

        `was` holds fields as you last saw them. An edit of one that has changed since is refused.
        """
        if body is not None and append is not None:
            raise Usage("usage", "give --body or --append, and not both")
        if no_parent:
            if parent:
                raise Usage("usage", "give --parent or --no-parent, and not both")
            parent = ""
        given = {"title": title, "priority": priority, "parent": parent, "body": body, "note": note}
        fields: dict[str, object] = {
            key: value for key, value in given.items() if value is not None
        }
        links = (needs, drop_needs, relates, drop_relates, supersedes, drop_supersedes)
        if not (fields or append or any(links)):
            raise Usage("usage", "say what to change", "see keiyaku task update --help")
        with self._store.editing() as edit:
            if parent is not None:
                fields["parent"] = _parent_id(edit, parent)
            for name in tasks:
                task = edit.get(name)
                _refuse_stale(task, fields, was or {})
                if append:
                    task = replace(task, body=_appended(task.body, append))
                task = replace(
                    task,
                    **fields,
                    needs=_new_links(edit, task.needs, needs, drop_needs),
                    relates=_new_links(edit, task.relates, relates, drop_relates),
                    supersedes=_new_links(edit, task.supersedes, supersedes, drop_supersedes),
                )
                edit.put(task)
            self._refuse_workers_waiver(edit.tasks.values())
            self._refuse_workers_amendment(edit.tasks.values())
            self._note_workers_words(edit)
        self._tell_contracts(edit.tasks.values())
        return _changed(edit)

    @operation("task.move", needs=None)
    def move(self, verb: Verb, tasks: Sequence[str], *, note: str | None = None) -> Listing[Task]:
        """Start, stop, hold, resume, finish, drop or reopen tasks: all of them, or none."""
        self.session.require(f"task.{verb}")
        move = MOVES[verb]
        with self._store.editing() as edit:
            found = [edit.get(name) for name in tasks]
            for task in found:
                if task.state in move.sources:
                    if note is not None:
                        task = replace(task, note=note)
                    edit.put(replace(task, state=move.to))
                # To repeat a move is harmless, except that only one caller may start a task.
                elif task.state != move.to or verb == "start":
                    hint = f"`{verb}` is for a task that is {' or '.join(move.sources)}"
                    raise Refused("wrong-state", f"{task.id} is {task.state}", hint)
            moved = [edit.get(task.id) for task in found]
        self._tell_contracts(moved, is_set_aside=verb in ("drop", "hold", "done"))
        return Listing(moved, len(moved))

    @operation("task.claim", needs="task.claim")
    def claim(self, *, world: bool = False) -> Task:
        """Start the best ready task. Among racing callers each task has one winner."""
        with self._store.editing() as edit:
            best = self._store.rows("ready", prefix=self._prefix(world), limit=1)
            if best:
                return edit.put(replace(edit.get(best[0].id), state="in_progress"))
        raise Refused("none-ready", "no task is ready", "see why with: keiyaku task blocked")

    @operation("task.compose", needs="task.compose")
    def compose(self, outline: str, *, namespace: str | None = None) -> Listing[Task]:
        """Add and edit many tasks. `+ Title` adds, `@task/id` edits, two spaces of indentation set
        the parent, and `pri=`, `as=`, `needs=`, `relates=` and `supersedes=` end a line. The last
        three add with `+=`. A first line `ns=NS` says where new tasks go."""
        from keiyaku.task.compose import Outline  # The quick task commands start without it.

        parsed = Outline(outline)
        for item in parsed.items:
            if item.is_new:
                self.session.require("task.add")
            else:
                self.session.require("task.update")
        with self._store.editing(hints=False) as edit:
            parsed.apply(edit, self._template(), namespace)
            self._refuse_workers_waiver(edit.tasks.values())
            self._refuse_workers_amendment(edit.tasks.values())
            self._note_workers_words(edit)
        self._tell_contracts(edit.tasks.values())
        return _changed(edit)

    @operation("task.import", needs="task.add")
    def import_from(self, source: str, *, label: str | None = None) -> Imported:
        """Add the tasks that are not here yet from an issue's URL, a repository's URL with `label`,
        a Backlog.md folder, a Beads `issues.jsonl` or a spec-kit `tasks.md`. A label is followed
        from then on: a watch of the ready tasks takes its new issues."""
        self._refuse_worker("import tasks, since that uses the user's own tokens and files")
        # The quick task commands start without the readers and the forges' clients.
        if "://" in source:
            from keiyaku.task.importing import issues

            return issues.take(self.session.world, self._store, source, label)
        from keiyaku.task.importing import adding, formats

        if label is not None:
            raise Usage("usage", "--label goes with a repository's URL, which begins with https://")
        path = (self.session.cwd / os.path.expanduser(source)).resolve()
        return adding.add(self._store, formats.read(path, self.session.world.root))

    @operation("task.followed", needs=None, reads=True)
    def followed(self) -> Listing[FollowedLabel]:
        """The labels whose new issues a watch of the ready tasks takes."""
        from keiyaku.task.importing import followed  # The quick task commands start without it.

        labels = followed.read(self.session.world).labels
        return Listing(labels, len(labels))

    @operation("task.unfollow", needs="task.update")
    def unfollow(self, label: str, *, repository: str | None = None) -> Listing[FollowedLabel]:
        """Stop following a label, in one repository or in all. Its tasks stay."""
        from keiyaku.task.importing import followed  # The quick task commands start without it.

        self._refuse_worker("choose which labels are followed")
        gone = followed.give_up(self.session.world, label, repository)
        return Listing(gone, len(gone))

    @operation("task.namespace", needs=None)
    def namespace(self, name: str | None = None) -> str:
        """The namespace that new tasks go to and that lists show; with `name`, set it."""
        if name is not None:
            self.session.require("task.namespace")
            self._store.set_namespace(name)
        return self._store.namespace

    def _tell_contracts(self, tasks: Iterable[Task], *, is_set_aside: bool = False) -> None:
        """Closing or holding a task does not end its contract, so tell the user of any."""
        if not (self.session.repo.state / "contracts").exists():
            return
        from keiyaku.api import task_contracts  # It loads all that contracts need.

        task_contracts.tell(self.session, {task.id for task in tasks}, is_set_aside)

    def _require_right_to_begin_as(self, state: State) -> None:
        if state not in MOVES_FROM_HOLD:
            raise Usage("usage", f"a state is one of {', '.join(MOVES_FROM_HOLD)}, not {state!r}")
        for verb in MOVES_FROM_HOLD[state]:
            self.session.require(f"task.{verb}")

    def _refuse_worker(self, deed: str) -> None:
        if self.session.worker:
            raise Refused("not-allowed", f"a worker may not {deed}", "ask the user to do it")

    def _refuse_workers_amendment(self, tasks: Iterable[Task]) -> None:
        """To edit the task of a contract that a run works on is to amend that contract."""
        if not self.session.worker or not (self.session.repo.state / "contracts").exists():
            return
        from keiyaku.api import task_contracts  # It loads all that contracts need.

        task_contracts.require_right_to_amend(self.session, tasks)

    def _refuse_workers_waiver(self, tasks: Iterable[Task]) -> None:
        """A task's body becomes a contract's terms, and those can waive proof."""
        if not self.session.worker:
            return
        # These load markdown-it and all that contracts need.
        from keiyaku.contract.commands import waiver
        from keiyaku.contract.terms.parse import of_task, waives_proof

        def waives(task: Task) -> bool:
            return waives_proof(of_task(task.title, task.body))

        for task in filter(waives, tasks):
            if not self._store.exists(task.id) or not waives(self._store.read(task.id)):
                raise waiver.refusal()

    def _note_workers_words(self, edit: TaskEdit) -> None:
        """Only the user's own words may close an issue or mention somebody on a forge."""
        worker = self.session.worker
        if not worker:
            return
        for task in list(edit.tasks.values()):
            if not self._store.exists(task.id):
                continue
            before = self._store.read(task.id)
            if (before.title, before.body) != (task.title, task.body):
                edit.put(replace(task, edited_by=worker.id))

    def _template(self) -> Task:
        """What a new task starts from. A worker's is on hold, unless the worker could resume it."""
        worker = self.session.worker
        if not worker:
            return Task(id="", title="")
        if worker.may("task.resume"):
            return Task(id="", title="", created_by=worker.id)
        return Task(id="", title="", created_by=worker.id, state="on_hold")


def _changed(edit: TaskEdit) -> Listing[Task]:
    return Listing(list(edit.tasks.values()), len(edit.tasks))


def _refuse_stale(task: Task, fields: Mapping[str, object], was: Mapping[str, object]) -> None:
    """A change that another made to some other field, or to the same value, is no conflict."""
    unknown = sorted(was.keys() - {"title", "priority", "parent", "body", "note"})
    if unknown:
        message = f"`was` takes title, priority, parent, body and note, and not {unknown[0]}"
        raise Usage("usage", message)
    stale = []
    for key, value in fields.items():
        if key in was and getattr(task, key) not in (was[key], value):
            stale.append(key)
    if stale:
        message = f"somebody changed the {' and the '.join(stale)} of {task.id} meanwhile"
        raise Refused("stale", message, "nothing was saved; read it as it is now, and edit again")


def _parent_id(edit: TaskEdit, name: str | None) -> str | None:
    if not name:
        return None
    return edit.resolve(name)


def _appended(body: str, text: str) -> str:
    """A body is kept without its last line end, so the text begins on a line of its own."""
    return body + "\n" + text.removeprefix("\n")


def _new_links(
    edit: TaskEdit, current: Sequence[str], added: Sequence[str], dropped: Sequence[str] = ()
) -> tuple[str, ...]:
    """One of a task's lists of other tasks, after a change."""
    if not (added or dropped):
        return tuple(current)
    links = dict.fromkeys(map(id_of, current))
    gone = set()
    for name in dropped:
        # A link can be dropped even when its task no longer exists.
        if id_of(name) in links:
            gone.add(id_of(name))
        else:
            gone.add(edit.resolve(name))
    for name in added:
        links[edit.resolve(name)] = None
    return tuple(id for id in links if id not in gone)
