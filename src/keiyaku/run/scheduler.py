"""Many runs at once. A job is one contract, or several rivals of which one may land."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run.loop import Assignment, Run
from keiyaku.run.report import Report
from keiyaku.run.workers import Crew
from keiyaku.system.locks import Lock
from keiyaku.system.progress import Progress
from keiyaku.system.threads import in_background

BUDGET_CHECK_SECONDS = 0.2


class Job(Struct, frozen=True):
    ids: Sequence[str]
    lock: Lock  # Held from the moment that the job is taken, so no other run takes it too.


def take(repo: Repository, race: str) -> Lock | None:
    lock = repo.locks.run(race)
    return lock if lock.try_acquire() else None


class Foreman(Struct, frozen=True):
    repo: Repository
    crew: Crew
    assignment: Assignment
    progress: Progress
    abandon: Callable[[str, str], object]
    reports: list[Report] = []

    def work(self, next_job: Callable[[], Job | Report | None], width: int, *, alone: bool) -> None:
        """Until nothing runs and nothing is left. A report in the place of a job is its refusal."""
        ended: SimpleQueue[Future[Report]] = SimpleQueue()
        running = 0
        while True:
            while running < width and not self.crew.halted() and (job := next_job()):
                if isinstance(job, Report):
                    self.reports.append(job)
                    continue
                in_background(partial(self._race, job, alone)).add_done_callback(ended.put)
                running += 1
            if not running:
                return
            self.reports.append(self._next(ended))
            running -= 1

    def _next(self, ended: SimpleQueue[Future[Report]]) -> Report:
        while True:
            try:
                return ended.get(timeout=BUDGET_CHECK_SECONDS).result()
            except Empty:
                self.crew.halted()  # It stops its workers once the budget is spent.

    def _race(self, job: Job, alone: bool) -> Report:
        """The first rival to land, or to be verified and waiting, wins."""
        ended: SimpleQueue[Future[Report]] = SimpleQueue()
        reports: list[Report] = []
        try:
            for id in job.ids:
                run = self._run(id, alone and len(job.ids) == 1)
                in_background(run.work).add_done_callback(ended.put)
            for _ in job.ids:
                reports.append(self._next(ended))
                won = [report for report in reports if report.outcome in ("landed", "waiting")]
                if won == reports[-1:]:
                    self._abandon_rivals(job, won[0].id)
        finally:
            job.lock.release()
        states = self.repo.journal.states(job.ids)
        rank = {"landed": 0, "delivered": 1, "open": 1, "abandoned": 2}
        best = min(
            reports, key=lambda report: (rank[states[report.id]], report.outcome != "waiting")
        )
        costs = [report.cost_usd for report in reports if report.cost_usd is not None]
        return replace(
            best,
            cost_usd=sum(costs) if costs else None,
            tokens=sum(report.tokens for report in reports),
            workers=[worker for report in reports for worker in report.workers],
        )

    def _abandon_rivals(self, job: Job, winner: str) -> None:
        for id in set(job.ids) - {winner}:
            try:
                self.abandon(id, f"{winner} won")
            except KeiyakuError as error:
                if error.code == "landed":  # It overtook the one that only waits.
                    with suppress(Refused):
                        self.abandon(winner, f"{id} won")
                elif error.code != "abandoned":
                    self.progress(f"{id}: {error}")

    def _run(self, id: str, alone: bool) -> Run:
        def progress(line: str) -> None:
            self.progress(line if alone else f"{id}: {line}")

        return Run(self.repo, self.crew.reporting_to(progress), id, self.assignment, progress)
