"""What is wrong with a plan, in words that its planner can act on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from keiyaku import graph
from keiyaku.contract.terms import parse
from keiyaku.contract.terms.paths import OWN_FILES
from keiyaku.errors import Refused
from keiyaku.plan import body
from keiyaku.plan.model import PlannedTask
from keiyaku.system.text import slugify
from keiyaku.task.model import CLOSED, Row

MOST_TASKS = 100
MOST_CYCLES = 10
LONGEST_TITLE = 200


def find(tasks: Sequence[PlannedTask], existing: Sequence[Row]) -> list[str]:
    if len(tasks) > MOST_TASKS:
        return [f"it has {len(tasks)} tasks, and the most is {MOST_TASKS}"]
    found = []
    for field in ("name", "title"):
        counts = Counter(getattr(task, field) for task in tasks)
        found += [f"several tasks have the {field} {it!r}" for it in counts if counts[it] > 1]

    known = {task.name for task in tasks} | {row.id for row in existing}
    unfinished = {row.title.casefold(): row.id for row in existing if row.state not in CLOSED}
    for task in tasks:
        own = list(_of_form(task)) or list(_as_terms(task))
        for need in task.needs:
            if need not in known:
                own.append(f"it needs {need!r}, which is no task's name or id")
        twin = unfinished.get(task.title.casefold())
        if twin:
            own.append(f"it exists already, as {twin}")
        found += [f"{task.name}: {fault}" for fault in own]

    needs = {task.name: task.needs for task in tasks}
    for task in tasks:
        if task.name in task.needs:
            found.append(f"{task.name}: it needs itself")
            needs[task.name] = [need for need in task.needs if need != task.name]
    for cycle in graph.cycles(needs, MOST_CYCLES):
        found.append("a cycle: " + " needs ".join(cycle))
    return found


def _of_form(task: PlannedTask) -> Iterator[str]:
    if not task.name or "/" in task.name:
        yield "a name is a short label, with no / in it"
    if not slugify(task.title, "") or len(task.title) > LONGEST_TITLE:
        yield f"a title is some words, of at most {LONGEST_TITLE} characters"
    if not task.objective:
        yield "it has no objective"
    if not task.criteria:
        yield "it has no criteria"
    for pattern in task.region:
        segments = pattern.removesuffix("/").split("/")
        is_inside = {"", ".", ".."}.isdisjoint(segments) and not pattern.startswith(("!", "~"))
        if not is_inside or "\\" in pattern or "`" in pattern:
            yield f"{pattern!r} in its region is no glob from the project's root, such as src/**"
        elif pattern.casefold().startswith(OWN_FILES):
            yield f"{pattern!r} in its region would let it change how work is judged"


def _as_terms(task: PlannedTask) -> Iterator[str]:
    """Read it just as `run` will. It must give a contract its Region, and nothing else."""
    try:
        terms = parse.parse(parse.of_task(task.title, body.of(task)))
    except Refused:
        yield "write its objective and criteria as plain prose, with no headings or code fences"
        return
    has_powers = terms.checks or terms.waives_proof or terms.test_changes or terms.protected
    if has_powers or list(terms.region) != task.region:
        yield "its text would be read as a check, a waiver or a region; write it as plain prose"
