"""One stored run, from its start to its end, in the process that holds its lock."""

import copy
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from keiyaku import task_link
from keiyaku.api.operation import Session
from keiyaku.api.tasks import Tasks
from keiyaku.run.agenda import Agenda, NamedContracts, ReadyTasks
from keiyaku.run.bookkeeping import Books
from keiyaku.run.report import ContractReport, RunResult
from keiyaku.run.scheduler import STOPPED, RunScheduler
from keiyaku.run.workers import RunWorkers
from keiyaku.run_store import Run, RunStore, State
from keiyaku.system.crashes import as_ours
from keiyaku.system.locks import Lock
from keiyaku.system.text import printable
from keiyaku.system.units import format_time


class Lifetime:
    def __init__(self, session: Session, run: Run, lock: Lock) -> None:
        self._run = run
        self._lock = lock
        self._show = session.progress
        self._session = copy.copy(session)
        self._session.progress = self._progress
        self._store = RunStore(session.world)
        self.reports: list[ContractReport] = []

    def carry_out(self) -> RunResult:
        try:
            result = self._schedule()
            failure = result.failure()
            state: State = "ended"
            if result.stopped:
                state = "stopped"
            if failure:
                self._end(state, result.halted or "", failure.code, failure.message)
            else:
                self._end(state, result.halted or "")
            return result
        except KeyboardInterrupt:
            self._end("stopped", STOPPED, "interrupted", "interrupted")
            raise
        except Exception as error:
            known = as_ours(error)
            self._end("ended", known.message, known.code, str(known))
            raise
        finally:
            self._lock.release()

    def _schedule(self) -> RunResult:
        session = self._session
        request = self._run.request
        repo = task_link.repository(session.repo)
        workers = RunWorkers(session, self._run.options.budget)
        books = Books(self._store, self._run, workers)
        agenda: Agenda
        if request.tasks is None:
            agenda = NamedContracts(session, repo, request, workers)
        else:
            agenda = ReadyTasks(session, repo, request, workers)
        scheduler = RunScheduler(repo, workers, request, books, session)
        if request.watch:
            session.progress(f"{self._run.id} is {self._run.subject}")
        try:
            with self._following_labels():
                scheduler.run(agenda)
        except BaseException:
            workers.halt(STOPPED)
            raise
        finally:
            self.reports = list(scheduler.reports.values())
            books.close()
        return self._result(scheduler, agenda)

    def _following_labels(self) -> AbstractContextManager[None]:
        request = self._run.request
        if request.tasks is None or not request.watch:
            return nullcontext()
        from keiyaku.run import label_watch  # Other runs start without the forges' clients.

        return label_watch.following(self._session)

    def _result(self, scheduler: RunScheduler, agenda: Agenda) -> RunResult:
        request = self._run.request
        halted = scheduler.halt_reason()
        stopped = halted == STOPPED
        is_cut_short = agenda.has_more() or (request.watch and not agenda.is_finished())
        if not is_cut_short:  # A budget that ran out just as the work did has stopped nothing.
            halted = None
        red = agenda.work.red_target.current()
        if red and not halted:
            halted = f"{red[0]}, so only a task that names it or its failing tests was taken"
        unfinished = 0
        if request.tasks is not None:
            unfinished = Tasks(self._session).ls(limit=1).total
        return RunResult(
            self.reports,
            len(self.reports),
            halted,
            unfinished,
            red_checks=[check.name for check in red],
            run=self._run.id,
            stopped=stopped,
        )

    def _end(self, state: State, halted: str, code: str = "", message: str = "") -> None:
        id = self._run.id
        # The log is whole by the time that a waiter hears of the end.
        self._log(f"{id} {state}: {self._store.update(id, halted=halted).summary}")
        self._store.end(id, state, error_code=code, error_message=message)

    def _progress(self, line: str) -> None:
        self._log(line)
        self._show(line)

    def _log(self, line: str) -> None:
        with Path(self._run.log).open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{format_time(time.time())} {printable(line)}\n")
