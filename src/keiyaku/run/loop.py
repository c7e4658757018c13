"""The unattended loop for one contract: brief a worker, deliver, and go back with the facts.

A round is one briefing (`briefing.py`), the worker's turn (`turn.py`), and one try at landing what
it left (`handing_in.py`). The loop keeps nothing in memory that matters. Each briefing is in the
journal before it is sent, and is sent under a key, so a run that starts again takes up the same
turn and does not pay for it twice.
"""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.contract.landing import watch
from keiyaku.contract.record.entries import RunEnded
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views.status import views
from keiyaku.errors import KeiyakuError
from keiyaku.run import prompts
from keiyaku.run.briefing import Briefer
from keiyaku.run.case import (
    Case,
    has_answered,
    is_delivered_since_briefing,
    last_words,
    rounds_so_far,
    unheard,
)
from keiyaku.run.conflicts import Conflicts
from keiyaku.run.ending import LoopEnded
from keiyaku.run.exam.examiner import Examiner, SharedExam
from keiyaku.run.handing_in import HandingIn
from keiyaku.run.red_target import RedTarget
from keiyaku.run.report import ContractReport, Outcome, total_cost
from keiyaku.run.shortfall import Shortfall
from keiyaku.run.turn import Turns
from keiyaku.run.watchdog import Limits
from keiyaku.run.workers import Halted, RunWorkers
from keiyaku.system.progress import Progress
from keiyaku.system.text import one_line


class LoopOptions(Struct, frozen=True):
    archetypes: tuple[str, ...]  # Who works. Each takes over when the one before has failed.
    reviewer: str | None  # The archetype that reviews. Without one, a person does.
    rounds: int  # How many rounds each archetype gets.
    red_target: RedTarget | None = None  # Only a run of the ready tasks has one.
    examiner: str | None = None  # The archetype that sets an exam before the work.
    turn_seconds: float = 2 * 3600
    silence_seconds: float = 30 * 60


class ContractLoop:
    def __init__(
        self,
        repo: Repository,
        workers: RunWorkers,
        id: str,
        options: LoopOptions,
        progress: Progress,
        shared_exam: SharedExam,
    ) -> None:
        case = Case(repo, id, progress)
        limits = Limits(options.turn_seconds, options.silence_seconds, case.is_stopped)
        workers = workers.held_to(limits)
        examiner = Examiner(
            repo, workers, id, options.examiner, options.rounds, shared_exam, progress
        )
        self._repo = repo
        self._case = case
        self._workers = workers
        self._reviewer = options.reviewer
        self._briefer = Briefer(
            case,
            workers,
            examiner,
            archetypes=options.archetypes,
            reviewer=options.reviewer,
            rounds=options.rounds,
        )
        self._turns = Turns(case, workers)
        self._conflicts = Conflicts(case, workers)
        self._handing_in = HandingIn(
            case,
            workers,
            examiner,
            self._conflicts,
            archetypes=options.archetypes,
            reviewer=options.reviewer,
            red_target=options.red_target,
        )

    def run(self) -> ContractReport:
        try:
            shortfall = self._resume()
            while True:
                if shortfall and shortfall.cause != "conflict":
                    self._conflicts.release()
                briefing = self._briefer.brief(shortfall)
                shortfall = self._turns.take(briefing) or self._handing_in.try_to_land()
        except LoopEnded as end:
            return self._finish(end.outcome, end.reason)
        except Halted as halt:
            return self._finish("paused", str(halt))
        except KeiyakuError as error:
            return self._finish("failed", str(error))
        finally:
            self._conflicts.release()

    def _resume(self) -> Shortfall | None:
        """Finish what an earlier run began. Returns None if nobody has worked on it yet."""
        contract = self._case.take_in()
        winner = self._repo.journal.winner_of(contract.race)
        if winner not in (None, contract.id):
            raise LoopEnded("failed", f"its rival {winner} came first")

        if contract.this_run:
            shortfall = self._turns.take(contract.this_run[-1], resumed=True)
            return shortfall or self._handing_in.try_to_land()
        if is_delivered_since_briefing(contract) or _has_work_to_hand_in(contract):
            return self._handing_in.try_to_land()
        if not contract.briefings:
            return None
        news = unheard(contract, self._reviewer)
        if has_answered(contract):
            return news or Shortfall("", prompts.CARRY_ON)
        # Its last turn failed, perhaps before the model had read a word.
        words = prompts.unfinished_business(contract.briefings[-1].prompt)
        return replace(news or Shortfall("", ""), for_worker=words)

    def _finish(self, outcome: Outcome, reason: str) -> ContractReport:
        self._repo.settings()  # A slip in them ends nothing: the same turn is taken up later.
        if outcome == "failed":
            with self._repo.locks.abandoning():  # Its worker may have been stopped for that.
                state = self._repo.journal.get(self._case.id).state
            if state in ("landed", "abandoned"):  # Somebody else closed it just now.
                return self._finish(state, "")
        contract = self._repo.journal.get(self._case.id)
        # A run that is merely paused has not ended: the next one takes up its turn.
        has_ended = outcome != "paused"
        if contract.task_stop and not contract.closed:
            has_ended = True
            if outcome != "blocked":
                outcome = "paused"
                reason = contract.task_stop
        if outcome in ("failed", "blocked"):
            reason = "\n".join([reason, *self._turns.walls])
        if contract.closed:  # The queue may still be removing its worktree.
            contract = watch.outcome(self._repo, contract, None, lambda _: None, 0)
        if has_ended:
            red_tip = self._handing_in.red_tip(contract)
            ended = RunEnded(outcome, reason, self._case.heard, red_tip)
            contract = self._repo.journal.append(contract.id, ended)
        return self._report(contract, outcome, reason)

    def _report(self, contract: Contract, outcome: Outcome, reason: str) -> ContractReport:
        claim = ""
        if outcome == "failed" and contract.accounts:
            claim = one_line(contract.accounts[-1].text, 300)
        workers = sorted(self._workers.working_on(contract.id), key=lambda worker: worker.born_at)
        (view,) = views(self._repo, [contract])
        return ContractReport(
            id=contract.id,
            task=view.task,
            state=contract.state,
            outcome=outcome,
            reason=reason,
            claim=claim,
            rounds=rounds_so_far(contract),
            cost_usd=total_cost(worker.cost_usd for worker in workers),
            tokens=sum(worker.input_tokens + worker.output_tokens for worker in workers),
            workers=[worker.id for worker in workers],
            contract=view,
        )


def _has_work_to_hand_in(contract: Contract) -> bool:
    """A turn was finished, and its run ended before the work was delivered."""
    return has_answered(contract) and not blocked_reason(last_words(contract))
