"""What a run of the ready tasks would do, if all work landed in the order of its start."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from keiyaku.api.operation import Session
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.errors import Refused
from keiyaku.run import task_order
from keiyaku.run.agenda import ReadyTasks
from keiyaku.run.task_order import Region, Step
from keiyaku.run.work_source import WorkSource
from keiyaku.run.workers import RunWorkers
from keiyaku.run_store import RunRequest
from keiyaku.task.model import CLOSED, Row
from keiyaku.task.store import TaskStore


def foresee(
    session: Session, repo: Repository, request: RunRequest, documents: Sequence[str]
) -> list[Step]:
    if request.tasks is not None:
        bound = ReadyTasks(session, repo, request, RunWorkers(session)).bound_tasks()
        forecast = Forecast(TaskStore(session.world), request, bound)
        return forecast.steps(to_take_up(session, repo, request))
    steps = [Step(id, "take up") for id in request.contracts]
    for text in documents:
        earlier = WorkSource(session, repo, request).earlier_contract(text)
        if earlier:
            steps.append(Step(earlier.id, "take up"))
        else:
            steps.append(Step(parse.parse(text).title, "start"))
    for index in range(request.jobs, len(steps)):
        steps[index] = replace(steps[index], after=[steps[index - request.jobs].id])
    return steps


class _UndoError(Exception):
    pass


def to_take_up(session: Session, repo: Repository, request: RunRequest) -> list[Contract]:
    """To look for news notes a task's edits in the journal, so that is rolled back."""
    found: list[Contract] = []
    if repo.journal.count():
        with suppress(_UndoError), repo.journal.transaction():
            found += ReadyTasks(session, repo, request, RunWorkers(session)).to_take_up()
            raise _UndoError
    return found


class Forecast:
    def __init__(self, store: TaskStore, request: RunRequest, bound: set[str]) -> None:
        """`bound` holds the tasks that have a contract already."""
        assert request.tasks
        self._store = store
        self._request = request
        store.refresh()
        rows = store.rows("unfinished", prefix=request.tasks)
        self._left = {row.id: row for row in rows if row.state == "open" and row.id not in bound}
        self._region = cache(partial(task_order.region_of, store))
        self._parts = cache(self._parts_to_wait_for)
        self._landed: set[str] = set()
        self._under_way: deque[tuple[str, Region]] = deque()
        self._just_ended: list[str] = []
        self._steps: list[Step] = []

    def steps(self, unfinished: Sequence[Contract]) -> list[Step]:
        waiting = deque(unfinished)
        while True:
            has_slot = len(self._under_way) < self._request.jobs
            if has_slot and waiting:
                contract = waiting.popleft()
                assert contract.bound.task
                self._steps.append(Step(contract.id, "take up", self._just_ended))
                self._under_way.append((contract.bound.task.id, contract.terms.region))
            elif has_slot and self._take_one():
                continue
            elif self._under_way:
                id, _ = self._under_way.popleft()
                self._landed.add(id)
                self._just_ended = [id]
            else:
                return self._steps

    def _take_one(self) -> bool:
        ready = (row.id for row in self._left.values() if self._is_ready(row))
        busy = [pattern for _, region in self._under_way for pattern in region]
        id = next(task_order.apart_first(ready, self._region, busy), None)
        if id is None:
            return False
        del self._left[id]
        try:
            self._steps.append(self._step_for(id))
        except Refused as refusal:
            self._steps.append(Step(id, "refuse", note=refusal.message))
        return True

    def _step_for(self, id: str) -> Step:
        store = self._store
        task = store.read(id)
        if task_order.only_groups(store, task) and not task_order.is_needed_by_its_parts(store, id):
            unfinished = [part.id for part in store.parts(id) if part.state not in CLOSED]
            if self._landed.issuperset(unfinished):
                self._landed.add(id)
            return Step(id, "group", self._just_ended, "no turn; it is done when its subtasks are")
        terms = task_order.terms_of(task, self._request.bind.checks)
        self._under_way.append((id, terms.region))
        return Step(id, "start", self._just_ended, task.title)

    def _is_ready(self, row: Row) -> bool:
        return self._landed.issuperset(row.waits_for) and self._landed >= self._parts(row.id)

    def _parts_to_wait_for(self, id: str) -> set[str]:
        return set(self._store.parts_before(id))
