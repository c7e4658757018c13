"""A planned task as the body of a task's file, in which the planner's words stay prose."""

from msgspec.structs import replace

from keiyaku.contract.terms import parse
from keiyaku.evidence.concerns.paths import is_configuration
from keiyaku.evidence.syntax import language_of
from keiyaku.plan.model import PlannedTask
from keiyaku.system.text import printable


def tidied(task: PlannedTask) -> PlannedTask:
    """Without what a terminal would not show, so that what is written is what was seen."""
    return replace(
        task,
        name=_line(task.name),
        title=_line(task.title),
        objective=printable(task.objective).strip(),
        criteria=[_line(each) for each in task.criteria if _line(each)],
        region=list(dict.fromkeys(map(_pattern, task.region))),
        needs=list(dict.fromkeys(map(_line, task.needs))),
    )


def of(task: PlannedTask) -> str:
    _title, _, objective = parse.compose(task.objective, task.title).partition("\n\n")
    lines = [objective, "## Criteria", *(f"- {each}" for each in task.criteria)]
    if task.region:
        lines += ["", "## Region", *(f"- `{pattern}`" for pattern in task.region)]
    return "\n".join(lines)


def _pattern(typed: str) -> str:
    """A Region that names configuration by its own path excuses loosening it. A glob does not."""
    pattern = _line(typed).removeprefix("./")
    # C and Rust take some of their compilers' settings from the source.
    configures = is_configuration(pattern) or language_of(pattern) in ("c", "rust")
    if (configures or pattern.endswith(".lfsconfig")) and "*" not in pattern:
        return f"{pattern}*"
    return pattern


def _line(text: str) -> str:
    return " ".join(printable(text).split())
