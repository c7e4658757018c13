"""Running the loops of many contracts at once, each on a thread of its own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.api.contracts import Contracts
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run.exam.examiner import SharedExam
from keiyaku.run.loop import ContractLoop, LoopOptions
from keiyaku.run.report import ContractReport, total_cost
from keiyaku.run.workers import RunWorkers
from keiyaku.system.locks import Lock
from keiyaku.system.progress import Progress
from keiyaku.system.threads import in_background

BUDGET_CHECK_SECONDS = 0.2
BEST_STATE_FIRST = {"landed": 0, "delivered": 1, "open": 1, "abandoned": 2}


class Race(Struct, frozen=True):
    """One contract, or several rivals for the same work, of which only one may land."""

    ids: Sequence[str]
    lock: Lock  # Held from the moment that a run takes the race, so no other run takes it too.
    options: LoopOptions


# Gives the next race, or a report on work that could not be started, or None if nothing is ready.
NextRace = Callable[[], Race | ContractReport | None]


class RunScheduler:
    def __init__(
        self,
        repo: Repository,
        workers: RunWorkers,
        progress: Progress,
        contracts: Contracts,
    ) -> None:
        """The rivals that lose are abandoned through `contracts`."""
        self._repo = repo
        self._workers = workers
        self._progress = progress
        self._contracts = contracts
        self.reports: list[ContractReport] = []

    def run(self, next_race: NextRace, at_once: int, *, only_race: bool) -> None:
        """Go on until nothing runs and nothing is left. Each race adds one to `reports`."""
        ended: SimpleQueue[Future[ContractReport]] = SimpleQueue()
        running = 0
        while True:
            while running < at_once and not self._workers.halt_reason():
                race = next_race()
                if race is None:
                    break
                if isinstance(race, ContractReport):
                    self.reports.append(race)
                    continue
                in_background(partial(self._run_race, race, only_race)).add_done_callback(ended.put)
                running += 1
            if running == 0:
                return
            self.reports.append(self._wait_for_one(ended))
            running -= 1

    def _wait_for_one(self, ended: SimpleQueue[Future[ContractReport]]) -> ContractReport:
        while True:
            try:
                return ended.get(timeout=BUDGET_CHECK_SECONDS).result()
            except Empty:
                self._workers.halt_reason()  # This stops the workers once the budget is spent.

    def _run_race(self, race: Race, only_race: bool) -> ContractReport:
        """The first rival to land, or to be proven and waiting, wins."""
        ended: SimpleQueue[Future[ContractReport]] = SimpleQueue()
        reports: list[ContractReport] = []
        has_winner = False
        exam = SharedExam()
        try:
            for id in race.ids:
                loop = self._loop_for(
                    id, race, exam, only_contract=only_race and len(race.ids) == 1
                )
                in_background(loop.run).add_done_callback(ended.put)
            for _ in race.ids:
                report = self._wait_for_one(ended)
                reports.append(report)
                if report.ends_a_race and not has_winner:
                    has_winner = True
                    self._abandon_rivals(race, report.id)
        finally:
            race.lock.release()
        return self._combine(reports)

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
