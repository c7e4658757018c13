"""What a planner answers, and the plan that is kept until somebody agrees to it."""

from typing import Annotated

from msgspec import Meta, Struct

from keiyaku.task.model import Priority


class PlannedTask(Struct, frozen=True, forbid_unknown_fields=True):
    """One task. It has no field for a check or a waiver, so a planner can give neither."""

    name: Annotated[str, Meta(description="A short label, by which other tasks need this one.")]
    title: Annotated[str, Meta(description="One line, fit to be the subject of a commit.")]
    objective: Annotated[str, Meta(description="What is wanted and why, in plain prose.")]
    criteria: Annotated[list[str], Meta(description="Statements that a test could settle.")]
    region: Annotated[list[str], Meta(description="Globs of all the files that it may change.")]
    needs: Annotated[list[str], Meta(description="Labels, or the ids of existing tasks.")]
    priority: Annotated[Priority, Meta(description="0 is the most urgent, and 2 is usual.")]


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    tasks: list[PlannedTask]
    notes: Annotated[str, Meta(description="What you assumed or left out. It may be empty.")]


class Plan(Struct, frozen=True):
    id: str
    worker: str
    namespace: str
    tasks: list[PlannedTask]  # Each comes after those that it needs.
    notes: str
    cost_usd: float | None = None
    written: list[str] = []  # The ids of its tasks, once they have been written.
