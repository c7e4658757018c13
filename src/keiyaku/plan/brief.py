"""What a planner is told. It is a capable model that knows nothing of Keiyaku."""

from collections.abc import Mapping, Sequence

from keiyaku.contract.terms.parse import fenced
from keiyaku.settings import ProjectCheck
from keiyaku.system.text import one_line
from keiyaku.task.model import CLOSED, Row

MOST_UNFINISHED = 300
MOST_DONE = 30

HOW_TO_PLAN = """\
Turn the goal below into a plan of tasks for the project in your working directory. Read the \
project first: its layout, its tests, and the code that the goal touches. You cannot change \
anything, and must not add tasks by any command. Your answer is the plan, which a person will read.

## What happens to a task

Each task goes to a coding agent of its own, which starts from the main branch and works \
unattended. It sees that task's title, objective, criteria and region. It sees neither the goal \
nor this conversation, so put in the objective all that it must know: names, signatures, formats \
and the parts of the goal that apply. Tasks run side by side, unless one needs another. Each \
becomes one commit, and must leave all of the project's checks passing by itself.

## What makes a task provable

A task's work is merged unattended only with proof: a test that fails on the main branch and \
passes with the work, and that calls the code and asserts on what it does. Other work waits for \
a person, and holds up all that needs it.

- Give each task a change of behaviour that a test can observe. The same task writes those tests.
- Make no task of only tests, documentation, scaffolding or refactoring, unless the goal asks for \
just that. Put such work in the task whose behaviour it serves.
- Work that changes or removes an existing test waits for a person too. Where the goal demands \
that, say so in the objective.

## The fields

- `criteria` are statements that a test could settle, with real inputs and results, such as \
"parse('1h30m') returns 5400". Cover the errors and edge cases. "Works well" is no criterion.
- `region` lists globs from the project's root, such as `src/parser/**`. A change to any other \
file is refused, so include the tests, the documentation, the changelog and any manifest or lock \
file that the task will touch. Tasks whose regions overlap tend to wait for each other. Leave it \
empty if you cannot tell, which allows every file.
- `needs` names only what must be merged before this task can start: the `name` of a task in your \
plan, or the whole id of one that exists. There may be no cycle.
- Write plain prose, with no Markdown headings. Nothing that you write is run as a command.

Use as few tasks as keep each one small enough for one sitting and one review. One may be enough. \
Nobody can answer a question now, so choose, and say in `notes` what you assumed. If nothing is \
left to do, or the goal cannot be planned, give no tasks and say why in `notes`."""


def first(goal: str, checks: Mapping[str, ProjectCheck], existing: Sequence[Row]) -> str:
    parts = [HOW_TO_PLAN, _checks(checks), _existing(existing), f"## The goal\n\n{fenced(goal)}"]
    return "\n\n".join(parts)


def again(brief: str, answer: str, faults: Sequence[str]) -> str:
    """The brief and the answer are repeated for agents that remember nothing between turns."""
    listed = "\n".join(f"- {fault}" for fault in faults)
    return (
        f"{brief}\n## Your last plan was not accepted\n\n{fenced(answer, 'json')}\n"
        f"Mend these faults, and answer with the whole plan again:\n\n{listed}"
    )


def _checks(checks: Mapping[str, ProjectCheck]) -> str:
    if not checks:
        return "## The project's checks\n\nNone is configured yet. Look at how it is tested."
    commands = "\n".join(check.run for check in checks.values())
    return f"## The project's checks\n\n{fenced(commands).rstrip()}"


def _existing(rows: Sequence[Row]) -> str:
    """Only titles are given, since a task's body may hold a hidden check."""
    unfinished = [row for row in rows if row.state not in CLOSED]
    done = sorted((row for row in rows if row.state == "done"), key=lambda row: row.updated)
    shown = [*unfinished[:MOST_UNFINISHED], *done[-MOST_DONE:]]
    if not shown:
        return "## Tasks that exist already\n\nThere are none."
    lines = [f"- {row.id} ({row.state}): {one_line(row.title, 200)}" for row in shown]
    if len(unfinished) > MOST_UNFINISHED:
        lines.append(f"- and {len(unfinished) - MOST_UNFINISHED} less urgent ones")
    return "## Tasks that exist already\n\nDo not plan these again.\n\n" + "\n".join(lines)
