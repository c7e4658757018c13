"""What a run takes next: its named contracts, or ready tasks, and whatever has news."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from keiyaku import task_link
from keiyaku.api.operation import Session
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.git.commits import resolve
from keiyaku.run import preflight, task_order
from keiyaku.run.news import has_news
from keiyaku.run.report import ContractReport, report_from_journal
from keiyaku.run.work_source import Race, WorkSource
from keiyaku.run.workers import RunWorkers
from keiyaku.run_store import RunRequest
from keiyaku.settings import PROJECT_FILE
from keiyaku.system.locks import is_held
from keiyaku.task.model import Task
from keiyaku.task.store import TaskStore

# The next race, or a report on work that is not started, or None if there is nothing to do now.
Next = Race | ContractReport | None


class Agenda:
    """What both kinds of run share: a contract is taken again only if that can help."""

    def __init__(
        self, session: Session, repo: Repository, request: RunRequest, workers: RunWorkers
    ) -> None:
        self._session = session
        self._repo = repo
        self._request = request
        self._workers = workers
        self._tasks = TaskStore(session.world)
        self.work = WorkSource(session, repo, request)
        # By race, how its contract and workers stood when this run last took it.
        self._taken: dict[str, tuple[float, float]] = {}

    def take_next(self) -> Next:
        raise NotImplementedError

    def is_finished(self) -> bool:
        """Whether a watch has nothing left to wait for."""
        raise NotImplementedError

    def has_more(self) -> bool:
        """Whether there is work that a run with no halt would have started."""
        raise NotImplementedError

    def covers(self, contract: Contract) -> bool:
        """Whether news of this contract is this run's business. Any thread may ask."""
        raise NotImplementedError

    def notice_edits(self) -> None:
        """An editor rings no bell. This rings it if a task's file has changed."""
        if (self._session.world.project / "tasks").exists():
            self._tasks.refresh()

    def waits_for_target(self) -> bool:
        """A commit by hand rings no bell either, so the target is polled while it is red."""
        return bool(self.work.red_target.current()) or bool(self._ended_on_red())

    def catch_up(self) -> None:
        """Restart a queue that was killed, and learn whether a shared target has been mended."""
        heal(self._repo)
        for target in {contract.destination for contract in self._ended_on_red()}:
            with suppress(KeiyakuError):  # The network may be back by the next time.
                self._repo.tip(target, fetch=True)

    def _ended_on_red(self) -> list[Contract]:
        contracts = [contract for contract in self._repo.journal.live() if not contract.closed]
        return [each for each in contracts if each.last_run and each.last_run.red_tip]

    def _can_go_on(self, contract: Contract) -> bool:
        if is_held(self._repo.locks.run(contract.race).path):
            return False
        if contract.last_run and not contract.this_run and not contract.examining:
            return has_news(self._repo, contract)
        if contract.race not in self._taken:
            return True
        # This run's loop paused, for a permission or because its task allows no work.
        contract = task_link.follow(self._repo, contract)
        if contract.task_stop:
            return False
        workers = self._workers.working_on(contract.id)
        if contract.closed or any(worker.life == "paused" for worker in workers):
            return False
        killed = {worker.id for worker in workers if worker.life == "killed"}
        is_killed = bool(contract.this_run) and contract.this_run[-1].worker in killed
        if is_killed and contract.news == contract.briefed_news:
            return False  # Somebody stopped it in place of allowing what it asked for.
        return self._marks(contract) != self._taken[contract.race]

    def _marks(self, contract: Contract) -> tuple[float, float]:
        workers = self._workers.working_on(contract.id)
        return contract.updated, max((worker.active_at for worker in workers), default=0)

    def _take(self, id: str) -> Race:
        race = self.work.take(id)
        contract = self._repo.journal.get(race.ids[0])
        self._taken[contract.race] = self._marks(contract)
        return race

    def _take_up(self, contract: Contract) -> Race | None:
        try:
            race = self._take(contract.id)
        except Refused:
            return None
        try:
            if contract.bound.task and not contract.closed:
                task_link.start(self._repo, contract.bound.task)
            self._session.progress(f"taking up {contract.id}")
        except BaseException:
            race.lock.release()
            raise
        return race


class NamedContracts(Agenda):
    def __init__(
        self, session: Session, repo: Repository, request: RunRequest, workers: RunWorkers
    ) -> None:
        super().__init__(session, repo, request, workers)
        self._queued = list(request.contracts)
        self._races = {repo.journal.get(id).race for id in request.contracts}

    def take_next(self) -> Next:
        if self._queued:
            return self._first_take(self._repo.journal.get(self._queued.pop(0)))
        for contract in self._open_contracts():
            is_queued = contract.race not in self._taken and not self._request.watch
            if not is_queued and self._can_go_on(contract):
                race = self._take_up(contract)
                if race:
                    return race
        return None

    def is_finished(self) -> bool:
        return not self._queued and not self._open_contracts()

    def has_more(self) -> bool:
        return bool(self._queued)

    def covers(self, contract: Contract) -> bool:
        return contract.race in self._races

    def _first_take(self, contract: Contract) -> Race | ContractReport:
        if self._request.watch and self._only_waits(contract):
            return report_from_journal(self._repo, contract, self._workers.working_on(contract.id))
        try:
            return self._take(contract.id)  # Each is locked only when its turn comes.
        except Refused as refusal:
            workers = self._workers.working_on(contract.id)
            return report_from_journal(self._repo, contract, workers, str(refusal))

    def _only_waits(self, contract: Contract) -> bool:
        """Whether a turn would be wasted. To name a failed contract anew asks for another try."""
        ended = contract.last_run
        if not ended or contract.this_run or contract.closed or has_news(self._repo, contract):
            return False
        is_inherited = contract.id in self._request.inherited
        return bool(contract.question) or (is_inherited and ended.outcome == "failed")

    def _open_contracts(self) -> list[Contract]:
        live = self._repo.journal.live()
        return [each for each in live if each.race in self._races and not each.closed]


class ReadyTasks(Agenda):
    def __init__(
        self, session: Session, repo: Repository, request: RunRequest, workers: RunWorkers
    ) -> None:
        super().__init__(session, repo, request, workers)
        self._prefix = request.tasks or "task/"
        # The text of each task as it was tried. One whose contract was refused or abandoned is
        # tried again only once it has been edited, or has been closed or held and has come back.
        self._tried: dict[str, tuple[str, str]] = {}
        self._last_change = time.time_ns() // 1000
        # For each task that could not be bound, how the settings and the target stood.
        self._refused: dict[str, tuple[object, ...]] = {}
        if request.watch:
            for contract in self._ended_on_red():
                self.work.red_target.recall(contract)

    def take_next(self) -> Next:
        """First what is unfinished or has news, and then the best ready task."""
        with self._repo.locks.choosing_task():
            for contract in self.to_take_up():
                if contract.closed or self._is_worth_taking(contract.terms.public):
                    race = self._take_up(contract)
                    if race:
                        assert contract.bound.task
                        self._note_tried(contract.bound.task.id)
                        return race
            return self._take_ready_task()

    def is_finished(self) -> bool:
        return False

    def has_more(self) -> bool:
        return next(self._candidates(), None) is not None

    def waits_for_target(self) -> bool:
        return bool(self._refused) or super().waits_for_target()

    def covers(self, contract: Contract) -> bool:
        task = contract.bound.task
        return task is not None and task.id.startswith(self._prefix) and contract.was_run

    def to_take_up(self) -> Iterator[Contract]:
        """The contracts that a run has had and a loop can help, whose tasks are still wanted."""
        self._tasks.refresh()
        for contract in self._repo.journal.live():
            task = contract.bound.task
            if not task or not task.id.startswith(self._prefix):
                continue
            is_wanted = contract.closed or self._tasks.is_wanted(task.id)
            if contract.was_run and is_wanted and self._can_go_on(contract):
                yield contract

    def bound_tasks(self) -> set[str]:
        live = self._repo.journal.live()
        return {each.bound.task.id for each in live if each.bound.task and not each.closed}

    def _is_worth_taking(self, text: str) -> bool:
        """While a check is red on the target, only work that may mend it is."""
        red = self.work.red_target.current()
        return not red or any(check.is_named_in(text) for check in red)

    def _take_ready_task(self) -> Next:
        while self._close_a_group():
            pass
        under_way = [
            pattern
            for contract in self._repo.journal.live()
            if not contract.closed and is_held(self._repo.locks.run(contract.race).path)
            for pattern in contract.terms.region
        ]
        region = partial(task_order.region_of, self._tasks)
        for id in task_order.apart_first(self._candidates(), region, under_way):
            try:
                task = self._tasks.find(id)
                if self._is_worth_taking(f"{task.title}\n{task.body}"):
                    return self._start(task)
            except Refused as refusal:
                self._note_tried(id)
                if refusal.code not in ("claimed", "task-bound"):  # Somebody else was first.
                    self._refused[id] = self._surroundings()
                    return ContractReport(id=id, task=id, outcome="failed", reason=str(refusal))
        return None

    def _start(self, task: Task) -> Race:
        self._tried[task.id] = task.title, task.body
        self._refused.pop(task.id, None)
        terms = task_order.terms_of(task)
        if terms.checks:
            preflight.require_programs(self._repo, self._request.bind, terms)
        return self._take(self.work.bind_task(task))

    def _candidates(self) -> Iterator[str]:
        store = self._tasks
        store.refresh()
        self._forget_those_that_left()
        self._forget_outdated_refusals()
        bound = self.bound_tasks()
        for row in store.rows("ready", prefix=self._prefix):
            if row.id in bound or store.waits_for_parts(row.id) or self._is_group(row.id):
                continue
            if row.id not in self._tried or self._tried[row.id] != self._text_of(row.id):
                yield row.id

    def _forget_those_that_left(self) -> None:
        for change in self._tasks.changes(after=self._last_change, limit=-1):
            self._last_change = change.number
            if change.state not in ("open", "in_progress"):
                self._tried.pop(change.id, None)

    def _forget_outdated_refusals(self) -> None:
        if not self._refused or not self._request.watch:
            return
        now = self._surroundings()
        for id, then in list(self._refused.items()):
            if id not in self._tried or then != now:
                del self._refused[id]
                self._tried.pop(id, None)

    def _surroundings(self) -> tuple[object, ...]:
        """What a mended setup or setting changes."""
        world = self._repo.world
        files = (world.root / PROJECT_FILE, world.home / "settings.json")
        stamps = [path.stat().st_mtime_ns for path in files if path.exists()]
        return resolve(self._repo.git, self._request.bind.target or "HEAD"), *stamps

    def _note_tried(self, id: str) -> None:
        self._tried[id] = self._text_of(id)

    def _text_of(self, id: str) -> tuple[str, str]:
        try:
            task = self._tasks.read(id)
        except (Refused, OSError):
            return "", ""
        return task.title, task.body

    def _is_group(self, id: str) -> bool:
        store = self._tasks
        if not store.parts(id) or task_order.is_needed_by_its_parts(store, id):
            return False
        try:
            return task_order.only_groups(store, store.read(id))
        except (Refused, OSError):
            return False

    def _close_a_group(self) -> bool:
        store = self._tasks
        store.refresh()
        parents = store.parents()
        for row in store.rows("ready", prefix=self._prefix):
            if row.id not in parents:
                continue
            is_done = task_order.is_group_done(store.parts(row.id)) and self._is_group(row.id)
            if is_done and store.move(row.id, "done", only_from=["open"]):
                self._session.progress(
                    f"{row.id} is done with its subtasks; for work of its own, give it criteria"
                    " or checks"
                )
                return True
        return False
