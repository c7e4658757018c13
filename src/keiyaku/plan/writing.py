"""Making tasks of a plan: all of them or none, and only once."""

from collections.abc import Sequence

from keiyaku.errors import Refused
from keiyaku.plan import body, faults
from keiyaku.plan.model import Plan
from keiyaku.task.model import Row, State, Task
from keiyaku.task.store import TaskEdit, TaskStore


def write(store: TaskStore, plan: Plan, state: State) -> list[str]:
    """Returns the ids of the plan's tasks, in its order."""
    with store.editing() as edit:
        rows = store.rows("all")
        ids = _written_before(store, plan, rows)
        _require_sound(plan, [row for row in rows if row.id not in ids.values()])
        for planned in plan.tasks:
            if planned.name in ids:
                continue
            task = Task(
                id=edit.new_id(planned.title, plan.namespace),
                title=planned.title,
                state=state,
                priority=planned.priority,
                needs=tuple(ids.get(need, need) for need in planned.needs),
                created_by=plan.worker,
                body=body.of(planned),
            )
            ids[planned.name] = edit.put(task).id
        _write_or_take_back(store, edit)
    return [ids[planned.name] for planned in plan.tasks]


def _write_or_take_back(store: TaskStore, edit: TaskEdit) -> None:
    """Every task in the edit is new, and the tasks are still locked, so the files are ours."""
    try:
        edit.write()
    except BaseException:
        for path in map(store.path, edit.tasks):
            if path.is_file():
                path.unlink()
        raise
    edit.tasks.clear()


def _written_before(store: TaskStore, plan: Plan, rows: Sequence[Row]) -> dict[str, str]:
    """By name, the ids of what a racing caller wrote, or one that was killed halfway."""
    names = {planned.title: planned.name for planned in plan.tasks}
    return {
        names[row.title]: row.id
        for row in rows
        if row.title in names and store.read(row.id).created_by == plan.worker
    }


def _require_sound(plan: Plan, others: Sequence[Row]) -> None:
    found = faults.find(plan.tasks, others)
    if found:
        lines = "".join(f"\n  {fault}" for fault in found)
        message = f"nothing was written; the tasks have changed since {plan.id} was made:{lines}"
        raise Refused("bad-plan", message, "make a new plan", faults=found)
