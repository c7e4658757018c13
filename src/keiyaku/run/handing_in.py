"""What follows a turn: the delivery, the queue's verdict, the exam and the review."""

from keiyaku.contract.commands import deliver
from keiyaku.contract.commands.change import retry
from keiyaku.contract.landing import watch
from keiyaku.contract.record import gates, proof
from keiyaku.contract.record.entries import Actor, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import BadDelivery
from keiyaku.run import forge_prompts, prompts, review
from keiyaku.run.case import Case, author, is_delivered_since_briefing, last_words, unheard
from keiyaku.run.conflicts import Conflicts
from keiyaku.run.ending import LoopEnded
from keiyaku.run.exam import for_worker as exam_words
from keiyaku.run.exam.examiner import Examiner
from keiyaku.run.pull_rounds import PullRounds
from keiyaku.run.red_target import RedTarget
from keiyaku.run.shortfall import AMENDED, OBJECTED, UNPROVEN, Shortfall
from keiyaku.run.workers import RunWorkers

OBJECTION_STANDS = "its worker has replied to the objection, and has changed nothing"


class HandingIn:
    def __init__(
        self,
        case: Case,
        workers: RunWorkers,
        examiner: Examiner,
        conflicts: Conflicts,
        *,
        archetypes: tuple[str, ...],
        reviewer: str | None,
        red_target: RedTarget | None,
    ) -> None:
        self._case = case
        self._repo = case.repo
        self._workers = workers
        self._examiner = examiner
        self._conflicts = conflicts
        self._archetypes = archetypes
        self._reviewer = reviewer
        self._red_target = red_target
        self._pull = PullRounds(case)
        self._tip = ""  # Where the target stood when the work was last handed in.

    def try_to_land(self) -> Shortfall:
        """Deliver, verify and review. This ends the loop unless the worker has more to do."""
        self._pull.look()
        shortfall = self._news(self._case.take_in()) or self._deliver()
        if shortfall and not self._defends_test_changes(shortfall):
            return shortfall

        if self._reviewer and (shortfall or self._needs_review()):
            since = self._progress_so_far()
            self._case.progress(f"a fresh {self._reviewer} is reviewing")
            review.review(self._repo, self._workers, self._case.open(), self._reviewer)
            shortfall = self._wait_for_queue(since)
            if shortfall:
                return shortfall

        self._pull.reply()
        gate = self._gate(gates.REVIEWED) or self._gate(gates.PROVEN)
        news = self._news(self._case.open()) or self._pull.next_round()
        if news:
            return news
        if gate and gate.status == "unsatisfied":  # The same words again would change no mind.
            raise LoopEnded("waiting", OBJECTION_STANDS)
        if shortfall:
            raise LoopEnded("waiting")  # Only a person can accept the changed tests.
        if gate and gate.name == gates.PROVEN and gate.status == "missing":
            return self._ask_for_proof(gate.detail)
        raise LoopEnded("waiting")

    def red_tip(self, contract: Contract) -> str:
        """The target's commit, if all that fails is the project's checks that fail there too."""
        if not contract.setback or contract.setback.cause != "check-failed":
            return ""
        own = {check.name for check in contract.terms.checks}
        failed = [result for result in contract.setback.checks if not result.passed]
        if all(result.red_target and result.name not in own for result in failed):
            return self._tip
        return ""

    def _news(self, contract: Contract) -> Shortfall | None:
        news = unheard(contract, self._reviewer)
        if news and news.cause == OBJECTED:
            self._case.progress(f"not good enough: {news.reason}")
        elif news and news.cause == AMENDED:
            self._case.progress(f"{news.reason}, so its worker is told")
        return news

    def _deliver(self) -> Shortfall | None:
        """Deliver the worktree, unless just this work is already on its way through the queue."""
        self._examiner.set_exam()
        since = self._progress_so_far()
        contract = self._case.open()
        self._tip = self._repo.tip_for(contract)
        try:
            if not self._is_on_its_way(contract):
                deliver.deliver(self._repo, contract, True, author(contract), by_run=True)
        except BadDelivery as refusal:
            if refusal.code == "unresolved":
                untold = self._conflicts.left_untold(contract)
                if untold:
                    return untold
            return self._fell_short(refusal.message, f"Your work was refused: {refusal}")
        return self._wait_for_queue(since)

    def _is_on_its_way(self, contract: Contract) -> bool:
        if not contract.delivery or contract.setback or not is_delivered_since_briefing(contract):
            return False
        return contract.delivery.change == snapshot.take(self._repo, contract).change

    def _wait_for_queue(self, since: int) -> Shortfall | None:
        """Wait for the landing queue's verdict. Returns None if it found nothing wrong."""
        case = self._case
        while True:
            watch.outcome(self._repo, case.current(), None, case.progress, since)
            since = self._progress_so_far()
            contract = case.take_in()
            if not watch.is_queued(self._repo, contract):  # An amendment may have put it back.
                break
        news = self._news(contract)
        setback = contract.setback
        if news or not setback:
            return news
        if setback.cause == "exam-outdated" or exam_words.failed_exam(contract):
            return self._after_the_exam(setback)
        if not setback.is_flaw:
            return self._after_obstacle(contract, setback)
        self._stop_at_red_target(contract, setback)
        if setback.cause == "conflict":
            return self._conflicts.bring_in(setback) or self._deliver_merged()
        return self._fell_short(setback.reason, prompts.setback(setback), setback.cause)

    def _after_obstacle(self, contract: Contract, setback: Setback) -> Shortfall | None:
        """The only one that a loop can remove is somebody's commits on its pull request."""
        merged = None
        if setback.cause == "blocked" and contract.pushed:
            merged = self._pull.bring_in_their_commits()
        if not merged:
            raise LoopEnded("failed", setback.reason)
        if not merged.paths:
            return self._deliver_merged()
        return self._fell_short(setback.reason, forge_prompts.their_commits(merged))

    def _deliver_merged(self) -> Shortfall | None:
        since = self._progress_so_far()
        contract = self._case.open()
        deliver.deliver(self._repo, contract, True, author(contract), by_run=True)
        return self._wait_for_queue(since)

    def _stop_at_red_target(self, contract: Contract, setback: Setback) -> None:
        if self._red_target:
            reason = self._red_target.reason_to_stop(contract, setback)
            if reason:
                raise LoopEnded("failed", reason)
        # This run began because a red target had moved, and the move has not mended it.
        ended = contract.last_run
        has_moved = ended is not None and ended.red_tip not in ("", self._tip)
        if has_moved and not contract.this_run and self.red_tip(contract):
            raise LoopEnded("failed", setback.reason)

    def _after_the_exam(self, setback: Setback) -> Shortfall | None:
        """If the exam is renewed or corrected, the same work sits it again, at no round's cost."""
        since = self._progress_so_far()
        if setback.cause == "exam-outdated":
            self._examiner.set_exam()
            return self._wait_for_queue(since)
        if self._examiner.hear_dispute(last_words(self._case.open())):
            retry(self._repo, self._case.id, Actor())
            return self._wait_for_queue(since)
        words = exam_words.after_failure(self._case.open())
        return self._fell_short(setback.reason, words, setback.cause)

    def _defends_test_changes(self, shortfall: Shortfall) -> bool:
        """Whether the worker stands by a change to the tests, so that the reviewer must decide.

        It does if it says so. A reviewing worker is also asked once the worker has been told
        about the change and has kept it.
        """
        if shortfall.cause != "tests-changed":
            return False
        contract = self._case.open()
        if prompts.declares_test_change(last_words(contract)):
            return True
        if not self._reviewer:
            return False
        return any(briefing.cause == "tests-changed" for briefing in contract.this_run)

    def _needs_review(self) -> bool:
        gate = self._gate(gates.REVIEWED)
        if gate is None or gate.status == "satisfied":
            return False
        if gate.status != "unsatisfied":
            return True
        # An objection stands against this very change, and the worker has answered it. If a
        # reviewing worker made it, it gets a new review. A person's objection stays.
        objection = self._case.open().judgment(gates.REVIEWED)
        return objection is not None and objection.by.worker is not None

    def _ask_for_proof(self, reason: str) -> Shortfall:
        """Unproven work goes back to its worker once. After that it waits for a person."""
        contract = self._case.open()
        asked = {each.archetype for each in contract.briefings if each.cause == UNPROVEN}
        if asked.intersection(self._archetypes):
            raise LoopEnded("waiting")
        for_worker = prompts.unproven(contract, proof.of(contract, self._repo.settings()))
        return self._fell_short(reason, for_worker, UNPROVEN)

    def _gate(self, name: str) -> gates.Gate | None:
        (standing,) = self._repo.standings([self._case.open()], self._repo.settings())
        for gate in standing.gates:
            if gate.name == name:
                return gate
        return None

    def _progress_so_far(self) -> int:
        return watch.progress_so_far(self._repo, self._case.id)

    def _fell_short(self, reason: str, for_worker: str, cause: str = "") -> Shortfall:
        self._case.progress(f"not good enough: {reason}")
        return Shortfall(reason, for_worker, cause)
