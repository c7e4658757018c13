"""Running the loops of many contracts at once, each on a thread of its own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.landing import watch
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run import slips
from keiyaku.run.agenda import Agenda
from keiyaku.run.bookkeeping import Books
from keiyaku.run.exam.examiner import SharedExam
from keiyaku.run.forge_watch import ForgeWatch
from keiyaku.run.loop import ContractLoop
from keiyaku.run.report import ContractReport, report_from_journal, total_cost
from keiyaku.run.work_source import Race
from keiyaku.run.workers import RunWorkers
from keiyaku.run_store import Run, RunRequest
from keiyaku.system.bell import Listener, ring
from keiyaku.system.progress import silent
from keiyaku.system.threads import in_background
from keiyaku.system.units import Deadline

BUDGET_CHECK_SECONDS = 0.2
SPACING_SECONDS = 0.2
POLL_SECONDS = 2  # For what rings no bell: a hand edit of a task, or a commit to a red target.
CATCH_UP_SECONDS = 60
LAST_WAIT_SECONDS = 3
STOPPED = "the run was stopped"
BEST_STATE_FIRST = {"landed": 0, "delivered": 1, "open": 1, "abandoned": 2}


class RunScheduler:
    def __init__(
        self,
        repo: Repository,
        workers: RunWorkers,
        request: RunRequest,
        books: Books,
        session: Session,
    ) -> None:
        self._repo = repo
        self._workers = workers
        self._request = request
        self._books = books
        self._progress = session.progress
        self._bell = session.world.bell
        # A worker that runs rivals need not have the right to abandon, so this session has no
        # worker. It is used only to abandon the rivals that lose.
        self._contracts = Contracts(Session(session.world, repo=session.repo))
        self._ended: SimpleQueue[Future[ContractReport]] = SimpleQueue()
        self._running: dict[Future[ContractReport], Race] = {}
        self._killed = ""
        self._last_wait: Deadline | None = None  # Set once the run is told to stop now.
        self._catch_up = Deadline(0)
        self.reports: dict[str, ContractReport] = {}  # The latest on each piece of work.

    def run(self, agenda: Agenda) -> None:
        """Go on until nothing runs and nothing is left. A watch waits for more."""
        heal(self._repo)
        forges = ForgeWatch(self._repo, agenda.covers, self._progress)
        if self._request.watch:
            with forges.polling():
                self._schedule(agenda, forges)
            return
        if self._request.tasks is not None:  # The loop of a named contract looks for itself.
            forges.look(only_if_due=False)
        self._schedule(agenda, forges)

    def _schedule(self, agenda: Agenda, forges: ForgeWatch) -> None:
        with Listener(self._bell) as bell:
            while True:
                forges.require_alive()
                try:
                    self._obey(self._books.look())
                    self._follow_closed()
                    self._fill_slots(agenda)
                    if self._is_over(agenda, forges):
                        self._follow_closed()
                        return
                    self._wait(agenda, bell)
                except KeiyakuError:
                    if not self._outlasts_slip(self._halt_reason_now):
                        raise

    def halt_reason(self) -> str | None:
        """Why nothing more is taken, if so."""
        return self._workers.halt_reason() or self._killed or None

    def _halt_reason_now(self) -> str | None:
        self._obey(self._books.look())
        return self.halt_reason()

    def _outlasts_slip(self, halt_reason: Callable[[], str | None]) -> bool:
        return self._request.watch and slips.wait_out(self._repo, self._progress, halt_reason)

    def _obey(self, run: Run) -> None:
        if run.stop_now and not self._last_wait:
            self._progress("stopping now; all work is kept")
            self._last_wait = Deadline(LAST_WAIT_SECONDS)
            self._workers.halt(STOPPED)
        elif run.state == "stopping" and not self._workers.halt_reason():
            self._progress("stopping: the turns under way finish, and nothing new starts")
            self._workers.drain(STOPPED)

    def _fill_slots(self, agenda: Agenda) -> None:
        while len(self._running) < self._request.jobs and not self.halt_reason():
            race = agenda.take_next()
            if race is None:
                return
            if isinstance(race, ContractReport):
                self._note(race)
                continue
            try:
                # A race frees its lock just before it reports, and may have news at once.
                while self._busy().intersection(race.ids):
                    self._collect(SPACING_SECONDS)
                self._books.begin(race.ids)
            except BaseException:
                race.lock.release()
                raise
            future = in_background(partial(self._run_race, race))
            self._running[future] = race
            future.add_done_callback(self._wake)
            self._obey(self._books.look())

    def _busy(self) -> set[str]:
        return {id for race in self._running.values() for id in race.ids}

    def _wake(self, future: Future[ContractReport]) -> None:
        self._ended.put(future)
        ring(self._bell)

    def _is_over(self, agenda: Agenda, forges: ForgeWatch) -> bool:
        if self._running:
            if not self._last_wait or not self._last_wait.passed:
                return False
            # What is left waits for the landing queue, which goes on without this run.
            for race in self._running.values():
                contract = self._repo.journal.get(race.ids[0])
                workers = self._workers.working_on(contract.id)
                report = report_from_journal(self._repo, contract, workers, STOPPED)
                self._note(replace(report, outcome="paused"), race.ids)
            return True
        if self.halt_reason() or not self._request.watch:
            return True
        return agenda.is_finished() and not forges.owes_an_issue()

    def _wait(self, agenda: Agenda, bell: Listener) -> None:
        """Return once a race has ended, or something else may have changed."""
        # Each line from a worker rings the bell, so looks are spaced by this first wait.
        if self._collect(SPACING_SECONDS):
            return
        is_red = self._request.watch and agenda.waits_for_target()
        while not bell.wait(POLL_SECONDS):
            agenda.notice_edits()
            if self._request.watch and self._catch_up.passed:
                self._catch_up = Deadline(CATCH_UP_SECONDS)
                agenda.catch_up()
                break
            if self._running or is_red:
                break
        self._collect(0)

    def _collect(self, timeout: float) -> bool:
        try:
            future = self._ended.get(timeout=timeout)
        except Empty:
            return False
        race = self._running.pop(future)
        report = future.result()
        if report.outcome == "failed" and self._workers.were_killed(report.workers):
            self._killed = f"a worker of {report.id} was killed, so nothing more was taken"
        self._note(report, race.ids)
        return True

    def _follow_closed(self) -> None:
        """What waited may since have been landed or abandoned by somebody else."""
        busy = self._busy()
        left = [
            report
            for report in self.reports.values()
            if report.state in ("open", "delivered") and report.id not in busy
        ]
        states = self._repo.journal.states([report.id for report in left])
        for report in left:
            if states[report.id] in ("landed", "abandoned"):
                contract = self._repo.journal.get(report.id)
                contract = watch.outcome(self._repo, contract, None, silent, 0)
                closed = report_from_journal(self._repo, contract, ())
                spent = {name: getattr(report, name) for name in ("cost_usd", "tokens", "workers")}
                self._note(replace(closed, **spent))

    def _note(self, report: ContractReport, ids: Sequence[str] = ()) -> None:
        for earlier in (*ids, report.task or ""):
            self.reports.pop(earlier, None)
        self.reports[report.id] = report
        self._books.end(ids, report)
        self._progress(report.headline())

    def _wait_for_one(self, ended: SimpleQueue[Future[ContractReport]]) -> ContractReport:
        while True:
            try:
                return ended.get(timeout=BUDGET_CHECK_SECONDS).result()
            except Empty:
                self._workers.halt_reason()  # This stops the workers once the budget is spent.

    def _run_race(self, race: Race) -> ContractReport:
        """The first rival to land, or to be proven and waiting, wins."""
        ended: SimpleQueue[Future[ContractReport]] = SimpleQueue()
        reports: list[ContractReport] = []
        has_winner = False
        only_race = len(self._request.contracts) == 1
        exam = SharedExam()
        try:
            for id in race.ids:
                loop = self._loop_for(
                    id, race, exam, only_contract=only_race and len(race.ids) == 1
                )
                in_background(partial(self._run_loop, loop)).add_done_callback(ended.put)
            for _ in race.ids:
                report = self._wait_for_one(ended)
                reports.append(report)
                if report.ends_a_race and not has_winner:
                    has_winner = True
                    self._abandon_rivals(race, report.id)
        finally:
            race.lock.release()
        return self._combine(reports)

    def _run_loop(self, loop: ContractLoop) -> ContractReport:
        while True:
            try:
                return loop.run()
            except KeiyakuError:
                if not self._outlasts_slip(self.halt_reason):
                    raise

    def _loop_for(
        self, id: str, race: Race, exam: SharedExam, *, only_contract: bool
    ) -> ContractLoop:
        def progress(line: str) -> None:
            if only_contract:
                self._progress(line)
            else:
                self._progress(f"{id}: {line}")

        workers = self._workers.reporting_to(progress)
        return ContractLoop(self._repo, workers, id, race.options, progress, exam)

    def _abandon_rivals(self, race: Race, winner: str) -> None:
        for id in set(race.ids) - {winner}:
            try:
                self._contracts.abandon(id, note=f"{winner} won")
            except KeiyakuError as error:
                if error.code == "landed":  # This rival overtook a winner that was only waiting.
                    with suppress(Refused):
                        self._contracts.abandon(winner, note=f"{id} won")
                elif error.code != "abandoned":
                    self._progress(f"{id}: {error}")

    def _combine(self, reports: Sequence[ContractReport]) -> ContractReport:
        """The report of the rival that got furthest, with the workers and costs of them all."""
        states = self._repo.journal.states([report.id for report in reports])

        def rank(report: ContractReport) -> tuple[int, bool, bool]:
            state = BEST_STATE_FIRST[states[report.id]]
            return state, not report.ends_a_race, report.outcome != "waiting"

        workers = []
        for report in reports:
            workers.extend(report.workers)
        return replace(
            min(reports, key=rank),
            cost_usd=total_cost(report.cost_usd for report in reports),
            tokens=sum(report.tokens for report in reports),
            workers=workers,
        )
