"""The verb `plan`."""

import os
import re
from collections.abc import Iterator
from textwrap import indent

import click

from keiyaku.cli import asking
from keiyaku.cli.common import Face, command, read_document, read_words
from keiyaku.plan import drafts
from keiyaku.plan.model import Plan
from keiyaku.plan.operations import Plans
from keiyaku.system.text import counted


@command(example='keiyaku plan "Parse compound durations such as 1h30m"')
@click.argument("goal", metavar="GOAL|FILE")
@click.option("--worker", metavar="A", help="The archetype that plans.")
@click.option("--yes", is_flag=True, help="Write the tasks without asking.")
def plan(face: Face, goal: str, worker: str | None, yes: bool) -> None:
    """Have a read-only worker turn a goal or a spec into tasks. A plan's id shows it again."""
    plans = Plans(face.session)
    if drafts.is_id(goal):
        made = plans.show(goal)
    else:
        made = plans.plan(_text_of(goal), worker=worker)
    lines = list(_shown(made))
    if not made.tasks:
        face.emit(made, [*lines, "the plan has no tasks, so nothing was written"])
        return
    count = counted(len(made.tasks), "task")
    if made.written:
        face.emit(made, [*lines, f"it was written before, as {', '.join(made.written)}"])
        return

    how_to_write = f"nothing was written; to write this plan: keiyaku plan {made.id} --yes"
    face.session.effects.append(how_to_write)
    if not yes and asking.can_ask(face):
        face.progress("\n".join(lines))
        lines = []
        yes = asking.agrees(f"Write {count}?")
    if not yes:
        face.emit(made, [*lines, how_to_write])
        return
    made = plans.write(made.id)
    lines.append(f"wrote {count}: {', '.join(made.written)}")
    face.emit(made, [*lines, "next: keiyaku run --ready"])


def _text_of(argument: str) -> str:
    # A mistyped name of a file is refused, since a worker would be paid to plan that one word.
    if os.path.isfile(argument) or re.fullmatch(r"\S*(/\S*|\.(md|txt|rst))", argument):
        return read_document(argument)
    return read_words(argument)


def _shown(made: Plan) -> Iterator[str]:
    """All that will be written. The planner's words are indented, so none can pass for ours."""
    heading = f"{made.id}, by {made.worker}"
    if made.cost_usd is not None:
        heading += f", for ${made.cost_usd:.2f}"
    yield heading
    for task in made.tasks:
        yield f"\n{task.name}: {task.title}"
        yield indent(task.objective, "    ")
        yield from (f"    - {criterion}" for criterion in task.criteria)
        yield f"  region: {', '.join(task.region) or 'anywhere'}"
        yield f"  needs: {', '.join(task.needs) or 'nothing'}; priority {task.priority}"
    if made.notes:
        yield f"\nthe planner's notes:\n{indent(made.notes, '    ')}"
    yield ""
