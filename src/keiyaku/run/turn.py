"""A worker's turn: sending its briefing, waiting, and reading how the turn ended."""

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.api.akuma_handles import Result
from keiyaku.contract.record.entries import Account, Actor, Briefed
from keiyaku.run import prompts
from keiyaku.run.case import Case, has_answered, unheard
from keiyaku.run.ending import LoopEnded
from keiyaku.run.shortfall import OVERFULL, Shortfall
from keiyaku.run.watchdog import OVERTIME
from keiyaku.run.workers import RunWorkers
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import one_line, storable

LONGEST_ACCOUNT = 200_000
MOST_FRESH_WORKERS = 2  # In one round.

# How Anthropic, OpenAI, Codex, Gemini and Bedrock say that a conversation no longer fits.
_OVERFULL = lazy_pattern(
    r"(?i)(prompt|input) is too long|context.length.exceeded|maximum context length"
    r"|(exceeds?|exceeded|out of room in) (the |its )?(model's )?context (window|limit)"
    r"|context.?window.?exceeded|input token count.*exceeds the maximum"
)


class Turns:
    def __init__(self, case: Case, workers: RunWorkers) -> None:
        self._case = case
        self._workers = workers
        self.claim = ""  # The last answer that a worker gave in this run.
        self.walls: list[str] = []  # What the sandbox has refused its workers in this run.

    def take(self, briefing: Briefed, *, resumed: bool = False) -> Shortfall | None:
        """Send the briefing and wait for the turn. Returns None if there is work to deliver."""
        worker = briefing.worker
        progress = self._case.progress
        if resumed:
            progress(f"round {briefing.round}: {worker} was working")
        else:
            progress(f"round {briefing.round}: {worker} is working")
        result = self._workers.ask(worker, briefing.prompt, f"briefing {briefing.at}")
        self._report_walls(briefing)
        if result.reason == "paused":
            raise LoopEnded("paused", f"its worker is paused; see: keiyaku status {worker}")
        if result.reason != "answered":
            return self._after_failure(briefing, result, resumed)

        self.claim = result.answer
        self._keep_account(briefing)
        question = blocked_reason(self.claim)
        if not question:
            progress(f"round {briefing.round}: it says: {one_line(self.claim)}")
            return None
        # What somebody has said meanwhile may be just what it lacks.
        news = unheard(self._case.take_in(), reviewer=None)
        if news:
            return news
        raise LoopEnded("blocked", storable(question))

    def _after_failure(self, briefing: Briefed, result: Result, resumed: bool) -> Shortfall:
        contract = self._case.open()
        reason = f"the turn of {briefing.worker} failed: {result.error}"
        if result.failure == OVERTIME:
            self._case.progress(reason)
            return Shortfall(reason, prompts.OVERTIME.format(why=result.error))
        if not result.cut_short and _OVERFULL.search(result.error or ""):
            causes = [each.cause for each in contract.this_run if each.round == briefing.round]
            if causes.count(OVERFULL) < MOST_FRESH_WORKERS:
                reason = f"the conversation of {briefing.worker} is overfull"
                self._case.progress(f"{reason}, so a fresh worker takes over")
                return Shortfall(reason, _unfinished_business(briefing), OVERFULL, "free")
        elif resumed:  # The turn was cut short with the earlier run, so it costs no round.
            return Shortfall("", _unfinished_business(briefing), cost="free")
        if result.failure == "killed":  # Somebody wants the work stopped, not handed on.
            raise LoopEnded("failed", reason)
        self._case.progress(reason)  # The next worker may land it, and a table's row is cut short.
        return Shortfall(reason, prompts.CARRY_ON, cost="hand-over")

    def _keep_account(self, briefing: Briefed) -> None:
        journal = self._case.repo.journal
        if has_answered(journal.get(self._case.id)):
            return  # An earlier run kept it, and was stopped after that.
        text = storable(self.claim[-LONGEST_ACCOUNT:])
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


def _unfinished_business(briefing: Briefed) -> str:
    """Whoever goes on with a turn that was cut short must know what that turn was for."""
    news = prompts.news_in(briefing.prompt).removeprefix(prompts.CARRY_ON)
    return f"{prompts.CARRY_ON}\n\n{news.strip()}".strip()
