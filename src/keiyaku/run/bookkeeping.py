"""Keeping a run's stored record true while it goes on, and hearing when it is told to stop."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.run.report import ContractReport, total_cost
from keiyaku.run.workers import RunWorkers
from keiyaku.run_store import WORKING, Run, RunRow, RunStore
from keiyaku.system.text import one_line
from keiyaku.system.units import Deadline

SPENDING_SECONDS = 1  # While work is under way, its cost is stored at most this often.
LONGEST_REASON = 400


class Spent(Struct, frozen=True):
    cost_usd: float | None = None
    tokens: int = 0


class Books:
    def __init__(self, store: RunStore, run: Run, workers: RunWorkers) -> None:
        self._store = store
        self._run = run
        self._workers = workers
        self._rows = dict(run.contracts)
        self._before: dict[str, Spent] = {}  # For each contract under way, as it was taken.
        self._settled: list[Spent] = []
        self._next_count = Deadline(0)

    def begin(self, ids: Sequence[str]) -> None:
        for id in ids:
            self._before[id] = self._spent_on(id)
            self._rows[id] = RunRow(WORKING)
        self._write()

    def end(self, ids: Sequence[str], report: ContractReport) -> None:
        """`ids` are all the rivals of the race, if the report is of one."""
        for id in ids:
            self._settled.append(self._spent_since_taken(id))
            del self._before[id]
            self._rows.pop(id, None)
        if report.task:
            self._rows.pop(report.task, None)
        self._rows[report.id] = RunRow(report.outcome, one_line(report.reason, LONGEST_REASON))
        self._write()

    def look(self) -> Run:
        """The record as it stands, with what others have asked of the run."""
        if self._before and self._next_count.passed:
            self._write()
        return self._store.find(self._run.id)

    def close(self) -> None:
        for id in self._before:
            self._rows[id] = RunRow("paused", "the run was stopped")
        self._write()

    def _write(self) -> None:
        self._next_count = Deadline(SPENDING_SECONDS)
        spent = [*self._settled, *map(self._spent_since_taken, self._before)]
        cost = total_cost(each.cost_usd for each in spent)
        tokens = sum(each.tokens for each in spent)
        run = self._run
        if (cost, tokens, self._rows) != (run.cost_usd, run.tokens, run.contracts):
            rows = dict(self._rows)
            self._run = self._store.update(run.id, cost_usd=cost, tokens=tokens, contracts=rows)

    def _spent_since_taken(self, id: str) -> Spent:
        before = self._before[id]
        now = self._spent_on(id)
        tokens = now.tokens - before.tokens
        if now.cost_usd is None:
            return Spent(None, tokens)
        return Spent(now.cost_usd - (before.cost_usd or 0), tokens)

    def _spent_on(self, id: str) -> Spent:
        workers = self._workers.working_on(id)
        tokens = sum(worker.input_tokens + worker.output_tokens for worker in workers)
        return Spent(total_cost(worker.cost_usd for worker in workers), tokens)
