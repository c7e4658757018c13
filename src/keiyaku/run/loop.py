"""The unattended loop for one contract: brief a worker, deliver, and go back with the facts.

A round is one briefing, the worker's turn, and one try at landing what it left. The loop keeps
nothing in memory that matters. Each briefing is in the journal before it is sent, and is sent under
a key, so a run that starts again takes up the same turn and does not pay for it twice.
"""

from msgspec import Struct

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.contract.commands import deliver
from keiyaku.contract.commands.change import retry
from keiyaku.contract.landing import watch
from keiyaku.contract.record import gates, proof
from keiyaku.contract.record.entries import Account, Actor, Briefed, Cause, RunEnded, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views.status import views
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import BadDelivery, KeiyakuError
from keiyaku.run import prompts, review
from keiyaku.run.ending import LoopEnded
from keiyaku.run.exam import for_worker as exam_words
from keiyaku.run.exam.examiner import Examiner, SharedExam
from keiyaku.run.red_target import RedTarget
from keiyaku.run.report import ContractReport, Outcome, total_cost
from keiyaku.run.workers import Halted, RunWorkers
from keiyaku.system.progress import Progress
from keiyaku.system.text import one_line, storable

# No change to the work would mend a setback with one of these causes.
NOT_THE_WORKERS_TO_MEND: tuple[Cause, ...] = ("blocked", "fault", "empty", "lost", "declined")
UNPROVEN = "unproven"
LONGEST_ACCOUNT = 200_000


class LoopOptions(Struct, frozen=True):
    archetypes: tuple[str, ...]  # Who works. Each takes over when the one before has failed.
    reviewer: str | None  # The archetype that reviews. Without one, a person does.
    rounds: int  # How many rounds each archetype gets.
    red_target: RedTarget | None = None  # Only a run of the ready tasks has one.
    examiner: str | None = None  # The archetype that sets an exam before the work.
    turn_seconds: float = 2 * 3600
    silence_seconds: float = 30 * 60


class Shortfall(Struct, frozen=True):
    """Why a round did not land, and what the next briefing says about it."""

    reason: str
    for_worker: str
    cause: str = ""  # The setback's, if the landing queue sent the delivery back, or UNPROVEN.
    hand_over: bool = False  # This archetype gets no more rounds, even if it has some left.


# The last worker was interrupted, and nothing is known against its work.
INTERRUPTED = Shortfall(reason="", for_worker=prompts.CARRY_ON)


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
        self._repo = repo
        self._workers = workers
        self._id = id
        self._options = options
        self._progress = progress
        self._examiner = Examiner(
            repo, workers, id, options.examiner, options.rounds, shared_exam, progress
        )
        self._claim = ""  # The worker's last answer.
        self._walls: list[str] = []  # What the sandbox has refused its workers in this run.

    def run(self) -> ContractReport:
        try:
            shortfall = self._resume()
            while True:
                briefing = self._brief(shortfall)
                shortfall = self._wait_for_worker(briefing)
                if shortfall is None:
                    shortfall = self._try_to_land()
        except LoopEnded as end:
            return self._finish(end.outcome, end.reason)
        except Halted as halt:
            return self._finish("paused", str(halt))
        except KeiyakuError as error:
            state = self._repo.journal.get(self._id).state
            if state in ("landed", "abandoned"):  # Somebody else closed it just now.
                return self._finish(state, "")
            return self._finish("failed", str(error))

    def _resume(self) -> Shortfall | None:
        """Finish what an earlier run began. Returns None if nobody has worked on it yet."""
        contract = self._open_contract()
        winner = self._repo.journal.winner_of(contract.race)
        if winner not in (None, self._id):
            raise LoopEnded("failed", f"its rival {winner} came first")

        if contract.this_run:
            shortfall = self._wait_for_worker(contract.this_run[-1], resumed=True)
            if shortfall:
                return shortfall
            return self._try_to_land()
        if _is_delivered_since_briefing(contract):
            return self._try_to_land()
        if contract.briefings:
            return INTERRUPTED
        return None

    def _brief(self, shortfall: Shortfall | None, *, same_round: bool = False) -> Briefed:
        """Choose the worker, and put what it will be told in the journal."""
        contract = self._open_contract()
        archetype = self._current_archetype(contract)
        round_number = _rounds_so_far(contract)
        if not same_round:
            round_number += 1
            if shortfall:
                archetype = self._archetype_after(shortfall, archetype, contract)

        self._examiner.set_exam()
        contract = self._open_contract()
        workdir = self._repo.worktree(contract).path
        worker = self._workers.call(archetype, workdir, self._id, f"run {self._id} {archetype}")
        prompt = self._prompt(contract, worker, shortfall)
        because = ""
        cause = ""
        if shortfall:
            because = shortfall.reason
            cause = shortfall.cause
        briefing = Briefed(round_number, archetype, worker, prompt, because=because, cause=cause)
        self._repo.journal.append(self._id, briefing)
        return briefing

    def _current_archetype(self, contract: Contract) -> str:
        archetypes = self._options.archetypes
        if contract.this_run and contract.this_run[-1].archetype in archetypes:
            return contract.this_run[-1].archetype
        return archetypes[0]

    def _archetype_after(self, shortfall: Shortfall, current: str, contract: Contract) -> str:
        """The same one while it has rounds left, and then the next that has not had a try."""
        if not shortfall.hand_over and self._has_rounds_left(current, contract):
            return current

        in_order = list(dict.fromkeys(self._options.archetypes))
        later = in_order[in_order.index(current) + 1 :]
        if later:
            return later[0]
        if shortfall.cause == UNPROVEN:
            raise LoopEnded("waiting")
        if shortfall.hand_over:
            raise LoopEnded("failed", shortfall.reason)
        raise LoopEnded("failed", f"its rounds are used up, and {shortfall.reason}")

    def _has_rounds_left(self, archetype: str, contract: Contract) -> bool:
        rounds = {each.round for each in contract.this_run if each.archetype == archetype}
        return len(rounds) < self._options.rounds

    def _prompt(self, contract: Contract, worker: str, shortfall: Shortfall | None) -> str:
        """Each prompt has the whole terms, since some programs remember nothing between turns."""
        parts = [prompts.instructions(contract, self._repo.settings())]
        parts += exam_words.announcement(contract)
        news = []
        earlier_workers = {briefing.worker for briefing in contract.briefings}
        if earlier_workers and worker not in earlier_workers:
            news.append(prompts.handover(contract))
        if shortfall:
            news.append(shortfall.for_worker)
        if news:
            parts.append(prompts.news("\n\n".join(news)))
        return prompts.for_worker(parts)

    def _wait_for_worker(self, briefing: Briefed, *, resumed: bool = False) -> Shortfall | None:
        """Send the briefing and wait for the turn. Returns None if there is work to deliver."""
        worker = briefing.worker
        if resumed:
            self._progress(f"round {briefing.round}: {worker} was working")
        else:
            self._progress(f"round {briefing.round}: {worker} is working")
        result = self._workers.ask(worker, briefing.prompt, f"briefing {briefing.at}")
        self._report_walls(briefing)

        if result.reason == "paused":
            raise LoopEnded("paused", f"its worker is paused; see: keiyaku status {worker}")
        if result.reason != "answered":
            if resumed:  # The turn was cut short with the earlier run, so it costs no round.
                return self._wait_for_worker(self._brief(INTERRUPTED, same_round=True))
            reason = f"the turn of {worker} failed: {result.error}"
            if result.failure == "killed":  # Somebody wants the work stopped, not handed on.
                raise LoopEnded("failed", reason)
            self._progress(reason)  # The next worker may land it, and a table's row is cut short.
            return Shortfall(reason, prompts.CARRY_ON, hand_over=True)

        self._claim = result.answer
        self._keep_account(briefing)
        why_blocked = blocked_reason(self._claim)
        if why_blocked:
            raise LoopEnded("blocked", why_blocked)
        self._progress(f"round {briefing.round}: it says: {one_line(self._claim)}")
        return None

    def _keep_account(self, briefing: Briefed) -> None:
        accounts = self._repo.journal.get(self._id).accounts
        if accounts and accounts[-1].at > briefing.at:
            return  # An earlier run kept it, and was stopped after that.
        text = storable(self._claim[-LONGEST_ACCOUNT:])
        account = Account(briefing.round, text, by=Actor(worker=briefing.worker))
        self._repo.journal.append(self._id, account)

    def _report_walls(self, briefing: Briefed) -> None:
        for status in self._workers.working_on(self._id):
            if status.id != briefing.worker:
                continue
            for wall in status.walls:
                if wall not in self._walls:
                    self._walls.append(wall)
                    self._progress(f"round {briefing.round}: {wall}")

    def _try_to_land(self) -> Shortfall:
        """Deliver, verify and review. This ends the loop unless the worker has more to mend."""
        self._examiner.set_exam()
        since = watch.progress_so_far(self._repo, self._id)
        try:
            self._deliver()
        except BadDelivery as refusal:
            return self._fell_short(refusal.message, f"Your work was refused: {refusal}")

        shortfall = self._wait_for_queue(since)
        if shortfall and not self._defends_test_changes():
            return shortfall

        reviewer = self._options.reviewer
        if reviewer and (shortfall or self._needs_review()):
            since = watch.progress_so_far(self._repo, self._id)
            self._progress(f"a fresh {reviewer} is reviewing")
            review.review(self._repo, self._workers, self._open_contract(), reviewer)
            shortfall = self._wait_for_queue(since)

        gate = self._gate(gates.REVIEWED) or self._gate(gates.PROVEN)
        if gate and gate.status == "unsatisfied":
            reason = "the reviewer objects"
            objection = one_line(gate.detail, 300)
            if objection:
                reason += f": {objection}"
            return self._fell_short(reason, prompts.objection(gate.detail))
        if shortfall and not reviewer:
            raise LoopEnded("waiting")  # Only a person can accept the changed tests.
        if shortfall:
            return shortfall
        if gate and gate.name == gates.PROVEN and gate.status == "missing":
            return self._ask_for_proof(gate.detail)
        raise LoopEnded("waiting")

    def _ask_for_proof(self, reason: str) -> Shortfall:
        """Unproven work goes back to its worker once. After that it waits for a person."""
        contract = self._open_contract()
        asked = {each.archetype for each in contract.briefings if each.cause == UNPROVEN}
        if asked.intersection(self._options.archetypes):
            raise LoopEnded("waiting")
        for_worker = prompts.unproven(contract, proof.of(contract, self._repo.settings()))
        return self._fell_short(reason, for_worker, UNPROVEN)

    def _deliver(self) -> None:
        """Deliver the worktree, unless just this work is already on its way through the queue."""
        contract = self._open_contract()
        if contract.delivery:
            unchanged = contract.delivery.change == snapshot.take(self._repo, contract).change
            if unchanged and _is_delivered_since_briefing(contract) and not contract.setback:
                return
        deliver.deliver(self._repo, contract, True, _author(contract))

    def _wait_for_queue(self, since: int) -> Shortfall | None:
        """Wait for the landing queue's verdict. Returns None if it found nothing wrong."""
        watch.outcome(self._repo, self._repo.journal.get(self._id), None, self._progress, since)
        contract = self._open_contract()
        setback = contract.setback
        if not setback:
            return None
        if setback.cause == "exam-outdated" or exam_words.failed_exam(contract):
            return self._after_the_exam(setback)
        if setback.cause in NOT_THE_WORKERS_TO_MEND:
            raise LoopEnded("failed", setback.reason)
        if self._options.red_target:
            reason = self._options.red_target.reason_to_stop(contract, setback)
            if reason:
                raise LoopEnded("failed", reason)
        if setback.cause == "conflict":
            deliver.bring_in_conflict(self._repo, contract, _author(contract))
        return self._fell_short(setback.reason, prompts.setback(contract, setback), setback.cause)

    def _after_the_exam(self, setback: Setback) -> Shortfall | None:
        """If the exam is renewed or corrected, the same work sits it again, at no round's cost."""
        since = watch.progress_so_far(self._repo, self._id)
        if setback.cause == "exam-outdated":
            self._examiner.set_exam()
            return self._wait_for_queue(since)
        if self._examiner.hear_dispute(self._claim):
            retry(self._repo, self._id, Actor())
            return self._wait_for_queue(since)
        words = exam_words.after_failure(self._open_contract())
        return self._fell_short(setback.reason, words, setback.cause)

    def _defends_test_changes(self) -> bool:
        """Whether the worker stands by a change to the tests, so that the reviewer must decide.

        It does if it says so. A reviewing worker is also asked once the worker has been told
        about the change and has kept it.
        """
        contract = self._open_contract()
        if not contract.setback or contract.setback.cause != "tests-changed":
            return False
        if prompts.declares_test_change(self._claim):
            return True
        if not self._options.reviewer:
            return False
        return any(briefing.cause == "tests-changed" for briefing in contract.this_run)

    def _needs_review(self) -> bool:
        gate = self._gate(gates.REVIEWED)
        if gate is None or gate.status == "satisfied":
            return False
        if gate.status != "unsatisfied":
            return True
        # An objection stands against this very change. If a reviewing worker made it, and the
        # worker has answered it since, it gets a new review. A person's objection stays.
        contract = self._open_contract()
        objection = contract.judgment(gates.REVIEWED)
        if objection is None or not objection.by.worker:
            return False
        return any(briefing.at > objection.at for briefing in contract.this_run)

    def _gate(self, name: str) -> gates.Gate | None:
        (standing,) = self._repo.standings([self._open_contract()], self._repo.settings())
        for gate in standing.gates:
            if gate.name == name:
                return gate
        return None

    def _fell_short(self, reason: str, for_worker: str, cause: str = "") -> Shortfall:
        self._progress(f"not good enough: {reason}")
        return Shortfall(reason, for_worker, cause)

    def _open_contract(self) -> Contract:
        """The contract as it stands now. If it has closed, the loop ends here."""
        contract = self._repo.journal.get(self._id)
        if contract.state in ("landed", "abandoned"):
            raise LoopEnded(contract.state)
        return contract

    def _finish(self, outcome: Outcome, reason: str) -> ContractReport:
        if outcome in ("failed", "blocked"):
            reason = "\n".join([reason, *self._walls])
        contract = self._repo.journal.get(self._id)
        if contract.closed:  # The queue may still be removing its worktree.
            contract = watch.outcome(self._repo, contract, None, lambda _: None, 0)
        if outcome != "paused":  # A paused run has not ended: the next one takes up its turn.
            contract = self._repo.journal.append(self._id, RunEnded(outcome, reason))

        claim = ""
        if outcome == "failed":
            claim = one_line(self._claim, 300)
        workers = sorted(self._workers.working_on(self._id), key=lambda worker: worker.born_at)
        (view,) = views(self._repo, [contract])
        return ContractReport(
            id=self._id,
            task=view.task,
            state=contract.state,
            outcome=outcome,
            reason=reason,
            claim=claim,
            rounds=_rounds_so_far(contract),
            cost_usd=total_cost(worker.cost_usd for worker in workers),
            tokens=sum(worker.input_tokens + worker.output_tokens for worker in workers),
            workers=[worker.id for worker in workers],
            contract=view,
        )


def _rounds_so_far(contract: Contract) -> int:
    if not contract.briefings:
        return 0
    return contract.briefings[-1].round


def _is_delivered_since_briefing(contract: Contract) -> bool:
    if not contract.delivery:
        return False
    return not contract.briefings or contract.delivery.at > contract.briefings[-1].at


def _author(contract: Contract) -> Actor:
    """The loop delivers in the name of the worker, which therefore cannot review that work."""
    if not contract.briefings:
        return Actor()
    return Actor(worker=contract.briefings[-1].worker)
