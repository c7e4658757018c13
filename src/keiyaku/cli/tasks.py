"""The verbs on tasks."""

import shlex
from typing import Any, get_args

import click
import msgspec

from keiyaku.api.operation import DEFAULT_ROWS, Listing, failure_of
from keiyaku.api.task_queries import Rows
from keiyaku.api.tasks import MOVES, Tasks, Verb
from keiyaku.cli.common import (
    Face,
    Group,
    command,
    common_options,
    read_document,
    read_words,
    table,
)
from keiyaku.system.text import first_few, one_line
from keiyaku.task.model import Order, Row, State, Task, Which

task = Group("task", params=common_options(), help="What is to be done, and in what order.")

tasks_argument = click.argument("tasks", metavar="T...", nargs=-1, required=True)
priority_option = click.option(
    "--priority", type=click.IntRange(0, 3), help="0 is first; 2 by default."
)
needs_option = click.option("--needs", metavar="T", multiple=True, help="A task that comes first.")
parent_option = click.option("--parent", metavar="T", help="The task that this is part of.")
relates_option = click.option(
    "--relates", metavar="T", multiple=True, help="A task that bears on it."
)
supersedes_option = click.option(
    "--supersedes", metavar="T", multiple=True, help="A task whose place it takes."
)
body_option = click.option("--body", metavar="TEXT|-", type=read_words, help="What is wanted.")
note_option = click.option(
    "--note", metavar="TEXT", type=read_words, help="A remark to keep with it."
)
namespace_option = click.option("--namespace", metavar="NS", help="In place of the current one.")
world_option = click.option("--world", is_flag=True, help="Every namespace.")
limit_option = click.option(
    "--limit", type=click.IntRange(1), default=DEFAULT_ROWS, help="Rows to show."
)
# Files do not record who changed them, but every command that writes takes this.
actor_option = click.option("--actor", hidden=True, expose_value=False)


def _report(face: Face, changed: Listing[Task], text: list[str] | None = None) -> None:
    """Print tasks. When there is only one, JSON also has its keys at the top level."""
    keys = msgspec.structs.asdict(changed)
    if changed.total == 1:
        keys = msgspec.to_builtins(changed.rows[0]) | keys
    rows = [(row.id, row.state, one_line(row.title)) for row in changed.rows[:DEFAULT_ROWS]]
    face.emit(keys, text or table(rows, changed.total))


def _cells(row: Row, depth: int = 0) -> tuple[str, ...]:
    title = one_line(row.title)
    if row.blocked:
        title += f" (waits for {first_few(row.waits_for, 3)})"
    return "  " * depth + row.id, f"P{row.priority}", row.state, title


def _list(face: Face, found: Rows, when_empty: str) -> None:
    text = table([_cells(row) for row in found.rows], found.total) or [when_empty]
    face.emit(found, text + [f"could not be read: {fault}" for fault in found.unreadable])


def _describe(shown: Task) -> list[str]:
    lines = [f"{shown.id} is {shown.state}, priority {shown.priority}: {shown.title}"]
    facts = {
        "needs": first_few(shown.needs, 50),
        "parent": shown.parent,
        "relates": first_few(shown.relates, 50),
        "supersedes": first_few(shown.supersedes, 50),
        "note": shown.note,
        "source": shown.source,
        "by": shown.created_by,
    }
    lines += [f"  {key}: {value}" for key, value in facts.items() if value]
    if shown.body:
        lines += ["", shown.body]
    return lines


def _mermaid(found: Rows) -> list[str]:
    nodes = {row.id: f"t{number}" for number, row in enumerate(found.rows)}
    lines = ["flowchart LR"]
    for row in found.rows:
        node = nodes[row.id]
        label = "".join(_mermaid_character(character) for character in row.title)
        lines.append(f'  {node}["{label} ({row.state})"]')
        lines += [f"  {nodes[need]} --> {node}" for need in row.needs if need in nodes]
        if row.parent in nodes:
            lines.append(f"  {node} -.- {nodes[row.parent]}")
    if found.total > len(nodes):
        lines.append(f"  %% {found.total - len(nodes)} more not shown; raise --limit")
    return lines


def _mermaid_character(character: str) -> str:
    """Whatever Mermaid might read as syntax is written as an entity."""
    if character.isalnum() or character in " ,.-":
        return character
    return f"#{ord(character)};"


@command(group=task, example='keiyaku task add "Parse hours" --needs write-the-lexer')
@click.argument("title", metavar="TITLE|-")
@priority_option
@needs_option
@parent_option
@relates_option
@supersedes_option
@body_option
@note_option
@click.option("--state", type=click.Choice(get_args(State)), help="In place of open.")
@namespace_option
@actor_option
def add(face: Face, title: str, **options: Any) -> None:
    """Add a task. With -, from a task file on stdin."""
    if title == "-":
        options["document"] = read_document("-")
    else:
        options["title"] = read_words(title)
    _report(face, Listing([Tasks(face.session).add(**options)], 1))


@command(group=task, example="keiyaku task update parse-hours --priority 0")
@tasks_argument
@click.option("--title", type=read_words, metavar="TEXT", help="The id stays.")
@priority_option
@needs_option
@click.option("--drop-needs", metavar="T", multiple=True, help="A task that it no longer needs.")
@relates_option
@click.option("--drop-relates", metavar="T", multiple=True, help="Undoes --relates.")
@supersedes_option
@click.option("--drop-supersedes", metavar="T", multiple=True, help="Undoes --supersedes.")
@parent_option
@click.option("--no-parent", is_flag=True, help="Take it from under its parent.")
@body_option
@click.option("--append", metavar="TEXT|-", type=read_words, help="Lines to add to the body.")
@note_option
@actor_option
def update(face: Face, tasks: tuple[str, ...], **options: Any) -> None:
    """Change tasks."""
    _report(face, Tasks(face.session).update(tasks, **options))


def _declare_move(verb: Verb) -> None:
    @tasks_argument
    @note_option
    @actor_option
    def move(face: Face, tasks: tuple[str, ...], note: str | None) -> None:
        _report(face, Tasks(face.session).move(verb, tasks, note=note))

    move.__doc__ = f"From {' or '.join(MOVES[verb].sources)} to {MOVES[verb].to}."
    command(verb, group=task, example=f"keiyaku task {verb} parse-hours")(move)


def _declare_list(which: Which, help: str) -> None:
    @world_option
    @click.option("--parent", metavar="T", help="Only those under this task, at any depth.")
    @limit_option
    def show_list(face: Face, **options: Any) -> None:
        _list(face, Tasks(face.session).ls(which, **options), f"no task is {which}")

    show_list.__doc__ = help
    command(which, group=task, example=f"keiyaku task {which} --limit 5")(show_list)


for _verb in MOVES:
    _declare_move(_verb)
_declare_list("ready", "Tasks that can be started, best first.")
_declare_list("blocked", "Tasks that wait for others.")


@command(group=task, example="keiyaku task claim")
@world_option
@actor_option
def claim(face: Face, world: bool) -> None:
    """Start the best ready task."""
    _report(face, Listing([Tasks(face.session).claim(world=world)], 1))


@command(group=task, example="printf '+ Lexer\\n+ Parser needs=lexer\\n' | keiyaku task compose -")
@click.argument("file", metavar="FILE|-")
@namespace_option
@actor_option
def compose(face: Face, file: str, namespace: str | None) -> None:
    """Add and edit many tasks from one outline."""
    _report(face, Tasks(face.session).compose(read_document(file), namespace=namespace))


@command("import", group=task, example="keiyaku task import .beads/issues.jsonl")
@click.argument("source", metavar="PATH|URL")
@click.option("--label", metavar="L", help="Take a repository's issues with it, and follow it.")
@actor_option
def import_from(face: Face, source: str, label: str | None) -> None:
    """Add tasks from a forge's issues, Backlog.md, Beads or spec-kit."""
    imported = Tasks(face.session).import_from(source, label=label)
    rows = [("added", each.id, each.source) for each in imported.added]
    rows += [("already there", each.id, each.source) for each in imported.already_there]
    text = table(rows[:DEFAULT_ROWS]) + imported.notes[:DEFAULT_ROWS]
    if max(len(rows), len(imported.notes)) > DEFAULT_ROWS:
        text.append("(and more, which --json lists)")
    text.append(f"{len(imported.added)} added, {len(imported.already_there)} already there")
    if imported.follows:
        stop = f"keiyaku task unfollow {shlex.quote(imported.follows.label)}"
        text.append(f"a watch of the ready tasks takes this label's new issues; to stop: {stop}")
    face.emit(imported, text)


@command(group=task, example="keiyaku task followed")
def followed(face: Face) -> None:
    """List the labels whose new issues a watch takes."""
    found = Tasks(face.session).followed()
    rows = [(each.label, each.repository, each.namespace) for each in found.rows]
    face.emit(found, table(rows, found.total) or ["no label is followed"])


@command(group=task, example="keiyaku task unfollow agent")
@click.argument("label", metavar="LABEL")
@click.argument("repository", metavar="[URL]", required=False)
@actor_option
def unfollow(face: Face, label: str, repository: str | None) -> None:
    """Stop following a label, in one repository or in all."""
    gone = Tasks(face.session).unfollow(label, repository=repository)
    face.emit(
        gone, [f"no longer following {each.label} of {each.repository}" for each in gone.rows]
    )


@command(group=task, example="keiyaku task show parse-hours")
@tasks_argument
def show(face: Face, tasks: tuple[str, ...]) -> None:
    """Show tasks whole."""
    found = [Tasks(face.session).show(name) for name in tasks]
    text = []
    for shown in found:
        text += _describe(shown)
    _report(face, Listing(found, len(found)), text)


@command(group=task, example="keiyaku task ls --all")
@click.option("--closed", "which", flag_value="closed", help="Those that are done or dropped.")
@click.option("--all", "which", flag_value="all", help="Closed ones too.")
@world_option
@limit_option
def ls(face: Face, which: Which | None, **options: Any) -> None:
    """List unfinished tasks."""
    _list(face, Tasks(face.session).ls(which or "unfinished", **options), "no tasks")


@command(group=task, example='keiyaku task query --where "priority <= 1 and not blocked"')
@click.option("--where", metavar="EXPR", help="Comparisons, with and, or and not.")
@click.option("--sort", type=click.Choice(get_args(Order)), help="In place of best first.")
@world_option
@limit_option
def query(face: Face, where: str | None, **options: Any) -> None:
    """List the tasks that match, or else the unfinished ones."""
    _list(face, Tasks(face.session).query(where, **options), "no task matches")


@command(group=task, example="keiyaku task tree ship-the-parser")
@click.argument("tasks", metavar="[T]...", nargs=-1)
@limit_option
def tree(face: Face, tasks: tuple[str, ...], limit: int) -> None:
    """Show tasks with all that is under them."""
    found = Tasks(face.session).tree(tasks, limit=limit)
    rows = [msgspec.to_builtins(row) | {"depth": depth} for depth, row in found.rows]
    text = table([_cells(row, depth) for depth, row in found.rows], found.total)
    face.emit(Listing(rows, found.total), text or ["no tasks"])


@command(group=task, example="keiyaku task graph > plan.mmd")
@world_option
@click.option("--limit", type=click.IntRange(1), default=500, help="Tasks to show.")
def graph(face: Face, **options: Any) -> None:
    """Print the tasks and their needs as a Mermaid flowchart."""
    lines = _mermaid(Tasks(face.session).ls("all", **options))
    face.emit({"mermaid": "\n".join(lines)}, lines)


@command(group=task, example="keiyaku task namespace parser")
@click.argument("name", metavar="[NS]", required=False)
def namespace(face: Face, name: str | None) -> None:
    """Show or set the current namespace; / is the root."""
    current = Tasks(face.session).namespace(name)
    face.emit({"namespace": current}, current or "/")


@command(group=task, example="keiyaku task doctor")
def doctor(face: Face) -> None:
    """Find unreadable files, references to nothing, and cycles."""
    found = Tasks(face.session).doctor()
    text = table([(problem,) for problem in found.rows], found.total)
    face.emit(found, text or ["all tasks are sound"], failure_of(found))
