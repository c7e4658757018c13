"""The unattended loop for one contract: brief a worker, deliver, and go back with the facts.

It keeps nothing in memory that matters. Each briefing is in the journal before it is sent, under
a key, so a run that starts again takes up the same turn and does not pay for it twice.
"""

from msgspec import Struct

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.contract.commands import deliver
from keiyaku.contract.landing import watch
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import Actor, Briefed, RunEnded
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views.status import views
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import BadDelivery, KeiyakuError
from keiyaku.run import prompts, review
from keiyaku.run.report import Outcome, Report
from keiyaku.run.workers import Crew, Halted
from keiyaku.system.progress import Progress
from keiyaku.system.text import one_line


class Assignment(Struct, frozen=True):
    workers: tuple[str, ...]  # Each takes over when the one before has used its rounds.
    reviewer: str | None
    rounds: int


class End(Exception):
    def __init__(self, outcome: Outcome, reason: str = "") -> None:
        self.outcome = outcome
        self.reason = reason


class Shortfall(Struct, frozen=True):
    reason: str
    for_worker: str
    final: bool = False  # For this archetype, whatever rounds it has left.


class Run:
    def __init__(
        self, repo: Repository, crew: Crew, id: str, assignment: Assignment, progress: Progress
    ) -> None:
        self.repo = repo
        self.crew = crew
        self.id = id
        self.assignment = assignment
        self.progress = progress
        self.claim = ""  # The worker's last answer.

    def work(self) -> Report:
        return self._report(self._loop())

    def _loop(self) -> End:
        try:
            shortfall = self._take_up()
            while True:
                shortfall = self._turn(self._brief(shortfall)) or self._try_to_land()
        except End as end:
            return end
        except Halted as halt:
            return End("paused", str(halt))
        except KeiyakuError as refusal:
            state = self.repo.journal.get(self.id).state
            if state in ("landed", "abandoned"):  # By somebody else's hand, just now.
                return End(state)
            return End("failed", str(refusal))

    def _take_up(self) -> Shortfall | None:
        """Go on from wherever an earlier run stopped."""
        contract = self._contract()
        if (winner := self.repo.journal.winner_of(contract.race)) not in (None, self.id):
            raise End("failed", f"its rival {winner} came first")
        if contract.this_run:
            return self._turn(contract.this_run[-1], resumed=True) or self._try_to_land()
        last_briefed = contract.briefings[-1].at if contract.briefings else 0
        if contract.delivery and contract.delivery.at > last_briefed:
            return self._try_to_land()
        return Shortfall("", prompts.CARRY_ON) if contract.briefings else None

    def _contract(self) -> Contract:
        contract = self.repo.journal.get(self.id)
        if contract.state in ("landed", "abandoned"):
            raise End(contract.state)
        return contract

    def _brief(self, shortfall: Shortfall | None, *, same_round: bool = False) -> Briefed:
        contract = self._contract()
        archetype = self._next_up(contract, None if same_round else shortfall)
        workdir = self.repo.worktree(contract).path
        worker = self.crew.hire(archetype, workdir, self.id, f"run {self.id} {archetype}")
        is_new = all(briefing.worker != worker for briefing in contract.briefings)
        checks = gates.gating_checks(contract, self.repo.settings())[len(contract.terms.checks) :]
        # A program that is started anew for each turn remembers nothing, so say it all each time.
        prompt = prompts.for_worker(
            prompts.assignment(contract, checks),
            prompts.handover(contract, self.claim) if is_new and contract.briefings else "",
            shortfall.for_worker if shortfall else "",
        )
        number = (contract.briefings[-1].round if contract.briefings else 0) + (not same_round)
        briefing = Briefed(number, archetype, worker, prompt, shortfall.reason if shortfall else "")
        self.repo.journal.append(self.id, briefing)
        return briefing

    def _next_up(self, contract: Contract, shortfall: Shortfall | None) -> str:
        workers, run = self.assignment.workers, contract.this_run
        at = workers.index(run[-1].archetype) if run and run[-1].archetype in workers else 0
        used = len({briefing.round for briefing in run if briefing.archetype == workers[at]})
        if not shortfall or not (shortfall.final or used >= self.assignment.rounds):
            return workers[at]
        if later := [name for name in workers[at + 1 :] if name not in workers[: at + 1]]:
            return later[0]
        raise End(
            "failed", ("" if shortfall.final else "its rounds are used up, and ") + shortfall.reason
        )

    def _turn(self, briefing: Briefed, *, resumed: bool = False) -> Shortfall | None:
        doing = "was working" if resumed else "is working"
        self.progress(f"round {briefing.round}: {briefing.worker} {doing}")
        result = self.crew.ask(briefing.worker, briefing.prompt, f"briefing {briefing.at}")
        if result.reason == "paused":
            raise End("paused", f"its worker is paused; see: keiyaku status {briefing.worker}")
        if result.reason != "answered":
            if resumed:
                return self._turn(self._brief(Shortfall("", prompts.CARRY_ON), same_round=True))
            reason = f"the turn of {briefing.worker} failed: {result.error}"
            if result.failure == "killed":  # Somebody wants it stopped, not handed on.
                raise End("failed", reason)
            return Shortfall(reason, prompts.CARRY_ON, final=True)
        self.claim = result.answer
        if given_up := blocked_reason(self.claim):
            raise End("blocked", given_up)
        self.progress(f"round {briefing.round}: it says: {one_line(self.claim)}")
        return None

    def _try_to_land(self) -> Shortfall:
        """Ends the run, unless there is something for the worker to mend."""
        since = watch.progress_so_far(self.repo, self.id)
        try:
            self._deliver()
        except BadDelivery as refusal:
            return self._short(refusal.message, f"Your work was refused: {refusal}")
        shortfall = self._watch(since)
        if shortfall and not self._is_arguing():
            return shortfall
        if self.assignment.reviewer and (shortfall or self._wants_review()):
            since = watch.progress_so_far(self.repo, self.id)
            self.progress(f"a fresh {self.assignment.reviewer} is reviewing")
            review.review(
                self.repo, self.crew, self._contract(), self.assignment.reviewer, self.claim
            )
            shortfall = self._watch(since)
        if (gate := self._review_gate()) and gate.status == "unsatisfied":
            reason = f"the reviewer objects: {one_line(gate.detail, 300)}".removesuffix(": ")
            return self._short(reason, prompts.objection(gate.detail))
        if shortfall:
            return shortfall
        raise End("waiting")

    def _is_arguing(self) -> bool:
        """The worker stands by a change to the tests: it says so, or was told and kept it."""
        contract = self._contract()
        if not (self.assignment.reviewer and contract.setback):
            return False
        told = any(prompts.ARGUE in briefing.prompt for briefing in contract.this_run)
        return contract.setback.cause == "tests-changed" and (told or "TEST CHANGE:" in self.claim)

    def _deliver(self) -> None:
        contract = self._contract()
        delivery = contract.delivery
        unchanged = delivery and delivery.change == snapshot.take(self.repo, contract).change
        last_briefed = contract.briefings[-1].at if contract.briefings else 0
        if contract.setback or not (delivery and unchanged and delivery.at > last_briefed):
            deliver.deliver(self.repo, contract, True, self._author(contract))

    def _watch(self, since: int) -> Shortfall | None:
        watch.outcome(self.repo, self.repo.journal.get(self.id), None, self.progress, since)
        contract = self._contract()
        if not (setback := contract.setback):
            return None
        if setback.cause in ("blocked", "fault", "empty", "lost", "declined"):
            raise End("failed", setback.reason)
        if setback.cause == "conflict":
            deliver.bring_in_conflict(self.repo, contract, self._author(contract))
        return self._short(setback.reason, prompts.setback(setback))

    def _wants_review(self) -> bool:
        gate, contract = self._review_gate(), self._contract()
        if not gate or gate.status != "unsatisfied":
            return bool(gate and gate.status != "satisfied")
        # The worker has answered an objection without changing anything. A person's stands.
        judged = contract.judgment(gates.REVIEWED)
        return bool(
            judged and judged.by.worker and any(b.at > judged.at for b in contract.this_run)
        )

    def _review_gate(self) -> gates.Gate | None:
        (standing,) = self.repo.standings([self._contract()], self.repo.settings())
        return next((gate for gate in standing.gates if gate.name == gates.REVIEWED), None)

    def _author(self, contract: Contract) -> Actor:
        return Actor(worker=contract.briefings[-1].worker if contract.briefings else None)

    def _short(self, reason: str, for_worker: str) -> Shortfall:
        self.progress(f"not good enough: {reason}")
        return Shortfall(reason, for_worker)

    def _report(self, end: End) -> Report:
        contract = self.repo.journal.get(self.id)
        if contract.closed:
            contract = watch.outcome(self.repo, contract, None, lambda _: None, 0)
        if end.outcome != "paused":
            contract = self.repo.journal.append(self.id, RunEnded(end.outcome, end.reason))
        workers = self.crew.working_on(self.id)
        costs = [worker.cost_usd for worker in workers if worker.cost_usd is not None]
        return Report(
            id=self.id,
            task=contract.bound.task.id if contract.bound.task else None,
            state=contract.state,
            outcome=end.outcome,
            reason=end.reason,
            claim=one_line(self.claim, 300) if end.outcome == "failed" else "",
            rounds=contract.briefings[-1].round if contract.briefings else 0,
            cost_usd=sum(costs) if costs else None,
            tokens=sum(worker.input_tokens + worker.output_tokens for worker in workers),
            workers=[worker.id for worker in sorted(workers, key=lambda worker: worker.born_at)],
            contract=views(self.repo, [contract])[0],
        )
