"""The operations on plans. Making one costs a turn, and writing it is a step of its own."""

from graphlib import TopologicalSorter

import msgspec
from msgspec.structs import replace

from keiyaku import settings
from keiyaku.api.akuma_handles import Akuma, Akumas
from keiyaku.api.operation import Operations, operation
from keiyaku.errors import Refused, Usage
from keiyaku.plan import body, brief, drafts, faults, writing
from keiyaku.plan.model import Answer, Plan, PlannedTask
from keiyaku.system.text import DOCUMENT_LIMIT, check_size, counted, printable, storable
from keiyaku.task.model import State
from keiyaku.task.store import TaskStore

TRIES = 3


class Plans(Operations):
    """Plans, which turn a goal into tasks."""

    @operation("plan.plan", needs="akuma.call")
    def plan(self, goal: str, *, worker: str | None = None) -> Plan:
        """Have a read-only worker turn a goal, or the text of a spec, into tasks with
        dependencies, criteria and Regions. No task is written: read the plan, and then `write` it.
        """
        session = self.session
        goal = storable(goal)
        if not goal.strip():
            raise Usage("usage", "a plan needs a goal")
        check_size(len(goal.encode()), "the goal", DOCUMENT_LIMIT)
        store = TaskStore(session.world)
        store.refresh()
        prompt = brief.first(goal, settings.load(session.repo).checks, store.rows("all"))
        if worker is None:
            worker = self._usual_worker()

        akumas = Akumas(session)
        planner = akumas.call(worker, workdir=session.repo.root, readonly=True, powerless=True)
        session.progress(f"{planner.id} is reading the project")
        try:
            answer = self._sound_answer(planner, prompt, store)
        finally:
            akumas.stop_turn(planner.id)
        plan = Plan(
            id=drafts.new_id(),
            worker=planner.id,
            namespace=store.namespace,
            tasks=_needs_first(answer.tasks),
            notes=printable(answer.notes).strip(),
            cost_usd=planner.status().cost_usd,
        )
        drafts.save(session.world, plan)
        return plan

    @operation("plan.show", needs=None, reads=True)
    def show(self, plan: str) -> Plan:
        """A plan that was made before, by its id."""
        return drafts.load(self.session.world, plan)

    @operation("plan.write", needs="task.compose")
    def write(self, plan: str) -> Plan:
        """Write a plan's tasks, all or none. It costs no turn, and doing it again adds nothing."""
        session = self.session
        session.require("task.add")
        draft = drafts.load(session.world, plan)
        if draft.written:
            return draft
        state: State = "open"
        if session.worker and not session.worker.may("task.resume"):
            state = "on_hold"
        done = replace(draft, written=writing.write(TaskStore(session.world), draft, state))
        drafts.save(session.world, done)
        return done

    def _usual_worker(self) -> str:
        """Of workers that take over from one another, the last is the strongest."""
        named = settings.load(self.session.repo).run.worker or "worker"
        return named.rpartition(",")[2].strip()

    def _sound_answer(self, planner: Akuma, first_prompt: str, store: TaskStore) -> Answer:
        prompt = first_prompt
        for tries_left in reversed(range(TRIES)):
            result = planner.ask(prompt, schema=Answer)
            if result.reason != "answered":
                why = result.error or result.reason
                raise Refused("no-plan", f"{planner.id} gave no plan: {why}")
            answer: Answer = result.answer
            answer = replace(answer, tasks=[body.tidied(task) for task in answer.tasks])
            store.refresh()
            found = faults.find(answer.tasks, store.rows("all"))
            if not found:
                return answer
            if tries_left:
                self.session.progress(f"its plan goes back, with {counted(len(found), 'fault')}")
                prompt = brief.again(first_prompt, msgspec.json.encode(answer).decode(), found)
        lines = "".join(f"\n  {fault}" for fault in found)
        message = f"nothing was written; after {TRIES} tries the plan is still faulty:{lines}"
        hint = "say the goal more exactly, or choose a stronger --worker"
        raise Refused("bad-plan", message, hint, faults=found)


def _needs_first(tasks: list[PlannedTask]) -> list[PlannedTask]:
    by_name = {task.name: task for task in tasks}
    order = TopologicalSorter({task.name: task.needs for task in tasks}).static_order()
    return [by_name[name] for name in order if name in by_name]
