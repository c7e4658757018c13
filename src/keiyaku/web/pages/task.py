"""One task: showing it, adding it, editing it and changing its state."""

import json
import sys

import msgspec
from msgspec import Struct
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.api.contracts import Contracts
from keiyaku.api.tasks import MOVES, Tasks, Verb
from keiyaku.errors import Usage
from keiyaku.system.text import visible
from keiyaku.task.model import Task
from keiyaku.web import rendering
from keiyaku.web.rendering import field
from keiyaku.web.task_graph import choice

OFFERED: dict[Verb, str] = {
    "hold": "Hold",
    "resume": "Resume",
    "done": "Mark done",
    "drop": "Drop",
    "reopen": "Reopen",
}


class Seen(Struct, frozen=True):
    """What a form showed of a task. It travels with the form."""

    title: str
    body: str
    priority: int
    parent: str | None
    needs: tuple[str, ...]


def show(request: Request) -> Response:
    session = rendering.session(request)
    task = Tasks(session).show(_id(request))
    rows = {row.id: row for row in Tasks(session).ls("all", world=True, limit=sys.maxsize).rows}
    contracts = []
    if session.repo.git_dir:
        contracts = Contracts(session).list(task=task.id).rows
    return rendering.page(
        request,
        "plan/task.html",
        task=task,
        rows=rows,
        needed_by=[row.id for row in rows.values() if task.id in row.needs],
        parts=[row.id for row in rows.values() if row.parent == task.id],
        contracts=contracts,
        verbs={verb: word for verb, word in OFFERED.items() if task.state in MOVES[verb].sources},
        standing=choice.standing,
        standings=choice.STANDINGS,
    )


def move(request: Request, form: FormData) -> Response:
    verb = next((verb for verb in OFFERED if verb == field(form, "verb")), None)
    if not verb:
        raise Usage("usage", f"a task's page can only {', '.join(OFFERED)}")
    session = rendering.session(request)
    notes: list[str] = []
    session.progress = notes.append
    (task,) = Tasks(session).move(verb, [_id(request)]).rows
    return rendering.done(request, rendering.link(request, task.id), "; ".join(notes))


def add_form(request: Request) -> Response:
    draft = Task(id="", title="", parent=request.query_params.get("parent"))
    namespace = Tasks(rendering.session(request)).namespace()
    return rendering.page(request, "plan/task_form.html", task=draft, namespace=namespace)


def add(request: Request, form: FormData) -> Response:
    task = Tasks(rendering.session(request)).add(
        field(form, "title").strip(),
        body=field(form, "body"),
        priority=_priority(form),
        needs=_needs(form),
        parent=field(form, "parent").strip(),
        namespace=field(form, "namespace").strip(),
    )
    return rendering.done(request, rendering.link(request, task.id), f"Added {task.id}.")


def edit_form(request: Request) -> Response:
    task = Tasks(rendering.session(request)).show(_id(request))
    seen = Seen(task.title, task.body, task.priority, task.parent, task.needs)
    # It is all ASCII and on one line, so neither a template nor a browser alters it.
    packed = json.dumps(msgspec.to_builtins(seen))
    return rendering.page(request, "plan/task_form.html", task=task, seen=packed)


def edit(request: Request, form: FormData) -> Response:
    """Only what the person changed is sent on, so what others changed meanwhile stays."""
    tasks = Tasks(rendering.session(request))
    id = _id(request)
    seen = _unpacked(field(form, "seen"))
    title = _if_changed(field(form, "title").strip(), seen.title)
    body = _if_changed(field(form, "body"), seen.body)
    parent = _if_changed(field(form, "parent").strip(), seen.parent or "")
    priority: int | None = _priority(form)
    if priority == seen.priority:
        priority = None
    shown = {visible(need): need for need in seen.needs}
    needs = [shown.get(name) or tasks.show(name).id for name in _needs(form)]
    added = [need for need in needs if need not in seen.needs]
    dropped = [need for need in seen.needs if need not in needs]
    if {title, body, parent, priority} == {None} and not (added or dropped):
        return rendering.done(request, rendering.link(request, id), "Nothing was changed.")

    # The button that saves over another's change holds the task as it was shown beside it.
    last = _unpacked(field(form, "over") or field(form, "seen"))
    was = msgspec.structs.asdict(last)
    del was["needs"]
    tasks.update(
        [id],
        title=title,
        body=body,
        priority=priority,
        parent=parent,
        needs=added,
        drop_needs=dropped,
        was=was,
    )
    return rendering.done(request, rendering.link(request, id), "Saved.")


def _id(request: Request) -> str:
    return f"task/{request.path_params['rest']}"


def _unpacked(text: str) -> Seen:
    try:
        return msgspec.json.decode(text, type=Seen)
    except msgspec.DecodeError as error:
        raise Usage("usage", "the form does not say what it showed", "load it again") from error


def _if_changed(typed: str, stored: str) -> str | None:
    """A page spells control characters out, and that is no change of the person's."""
    if typed.strip("\n") in (visible(stored).strip("\n"), visible(stored).strip()):
        return None
    return typed


def _priority(form: FormData) -> int:
    try:
        return int(field(form, "priority"))
    except ValueError as error:
        raise Usage("usage", "a priority is a number from 0 to 3") from error


def _needs(form: FormData) -> list[str]:
    return [line.strip() for line in field(form, "needs").splitlines() if line.strip()]


ROUTES = [
    Route("/plan/add", add_form, name="add_task"),
    Route("/plan/add", rendering.form(add), methods=["POST"]),
    Route("/plan/edit/{rest:path}", edit_form, name="edit_task"),
    Route("/plan/edit/{rest:path}", rendering.form(edit), methods=["POST"]),
    Route("/task/{rest:path}", show, name="task"),
    Route("/task/{rest:path}", rendering.form(move), methods=["POST"]),
]
