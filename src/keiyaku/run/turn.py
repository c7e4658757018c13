"""A worker's turn: sending its briefing, waiting, and reading how the turn ended."""

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.providers.classify_failure import is_overfull
from keiyaku.api.akuma_handles import Result
from keiyaku.contract.record.entries import Account, Actor, Briefed
from keiyaku.run import prompts
from keiyaku.run.case import Case, has_answered, unheard
from keiyaku.run.ending import LoopEnded
from keiyaku.run.shortfall import INTERRUPTED, OVERFULL, Shortfall
from keiyaku.run.watchdog import OVERTIME
from keiyaku.run.workers import RunWorkers
from keiyaku.system.text import one_line, storable

LONGEST_ACCOUNT = 200_000
MOST_FRESH_WORKERS = 2  # In one round.
MOST_INTERRUPTIONS = 10  # In one round.


class Turns:
    def __init__(self, case: Case, workers: RunWorkers) -> None:
        self._case = case
        self._workers = workers
        self.walls: list[str] = []  # What the sandbox has refused its workers in this run.

    def take(self, briefing: Briefed, *, resumed: bool = False) -> Shortfall | None:
        """Send the briefing and wait for the turn. Returns None if there is work to deliver."""
        worker = briefing.worker
        progress = self._case.progress
        was_over = resumed and not self._workers.is_at_work(worker)
        if resumed:
            progress(f"round {briefing.round}: {worker} was working")
        else:
            progress(f"round {briefing.round}: {worker} is working")
        result = self._workers.ask(worker, briefing.prompt, f"briefing {briefing.at}")
        self._report_walls(briefing)
        if result.reason == "paused":
            raise LoopEnded("paused", f"its worker is paused; see: keiyaku status {worker}")
        if result.reason != "answered":
            return self._after_failure(briefing, result, was_over)

        self._keep_account(briefing, result.answer)
        question = blocked_reason(result.answer)
        if not question:
            progress(f"round {briefing.round}: it says: {one_line(result.answer)}")
            return None
        # What somebody has said meanwhile may be just what it lacks.
        news = unheard(self._case.take_in(), reviewer=None)
        if news:
            return news
        raise LoopEnded("blocked", storable(question))

    def _after_failure(self, briefing: Briefed, result: Result, was_over: bool) -> Shortfall:
        contract = self._case.open()
        reason = f"the turn of {briefing.worker} failed: {result.error}"
        if result.failure == OVERTIME:
            self._case.progress(reason)
            return Shortfall(reason, prompts.OVERTIME.format(why=result.error))
        go_on = prompts.unfinished_business(briefing.prompt)
        causes = [each.cause for each in contract.this_run if each.round == briefing.round]
        if result.failure == "interrupted" and causes.count(INTERRUPTED) < MOST_INTERRUPTIONS:
            return Shortfall("", go_on, INTERRUPTED, "free")
        if not result.cut_short and is_overfull(result.error or ""):
            if causes.count(OVERFULL) < MOST_FRESH_WORKERS:
                reason = f"the conversation of {briefing.worker} is overfull"
                self._case.progress(f"{reason}, so a fresh worker takes over")
                return Shortfall(reason, go_on, OVERFULL, "free")
        elif was_over:  # The turn was cut short with the earlier run, so it costs no round.
            return Shortfall("", go_on, cost="free")
        if result.failure == "killed":  # Somebody wants the work stopped, not handed on.
            raise LoopEnded("failed", reason)
        self._case.progress(reason)  # The next worker may land it, and a table's row is cut short.
        return Shortfall(reason, prompts.CARRY_ON, cost="hand-over")

    def _keep_account(self, briefing: Briefed, answer: str) -> None:
        journal = self._case.repo.journal
        if has_answered(journal.get(self._case.id)):
            return  # An earlier run kept it, and was stopped after that.
        text = storable(answer[-LONGEST_ACCOUNT:])
        account = Account(briefing.round, text, by=Actor(worker=briefing.worker))
        journal.append(self._case.id, account)

    def _report_walls(self, briefing: Briefed) -> None:
        for status in self._workers.working_on(self._case.id):
            if status.id != briefing.worker:
                continue
            for wall in status.walls:
                if wall not in self.walls:
                    self.walls.append(wall)
                    self._case.progress(f"round {briefing.round}: {wall}")
