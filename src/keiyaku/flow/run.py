"""The unattended loop for one contract: brief a worker, deliver, and go back with the facts.

It keeps nothing in memory that matters. Each briefing is in the journal before it is sent, under
a key, so a run that starts again takes up the same turn and does not pay for it twice.
"""

from typing import Literal

from msgspec import Struct

from keiyaku.contract import acts, gates, offer, watching
from keiyaku.contract.entries import Actor, Briefed, RunEnded
from keiyaku.contract.repository import Progress, Repository
from keiyaku.contract.state import Contract, State
from keiyaku.contract.views import ContractView, views
from keiyaku.errors import Refused
from keiyaku.flow import briefs, reviewing
from keiyaku.flow.crew import Crew, blocked_reason
from keiyaku.system.text import one_line

Outcome = Literal["landed", "waiting", "blocked", "failed", "paused", "abandoned"]
# Refusals of a delivery that are the worker's to mend.
MENDABLE = ("empty", "unresolved", "nested-repository", "unrelated")


class Staffing(Struct, frozen=True):
    worker: str
    reviewer: str | None
    rounds: int


class Report(Struct, frozen=True):
    id: str
    state: State
    outcome: Outcome  # `waiting` is delivered and verified; `blocked` is the worker's own word.
    reason: str
    rounds: int
    cost_usd: float | None  # None where no agent reports a cost.
    tokens: int
    workers: list[str]
    contract: ContractView


class End(Exception):
    def __init__(self, outcome: Outcome, reason: str = "") -> None:
        self.outcome = outcome
        self.reason = reason


class Shortfall(Struct, frozen=True):
    reason: str
    for_worker: str


class Run:
    def __init__(
        self, repo: Repository, crew: Crew, id: str, staffing: Staffing, progress: Progress
    ) -> None:
        self.repo = repo
        self.crew = crew
        self.id = id
        self.staffing = staffing
        self.progress = progress
        self.claim = ""  # The worker's last answer.

    def work(self) -> Report:
        lock = self.repo.lock("runs", self.id.removeprefix("kei/"))
        if not lock.try_acquire():
            hint = f"watch it with: keiyaku status {self.id}"
            raise Refused("already-running", f"another run is working on {self.id}", hint)
        try:
            return self._report(self._loop())
        except KeyboardInterrupt:
            for briefing in self.repo.journal.get(self.id).this_run[-1:]:
                self.crew.stop(briefing.worker)
            raise
        finally:
            lock.release()

    def _loop(self) -> End:
        try:
            shortfall = self._take_up()
            while True:
                self._turn(self._brief(shortfall))
                shortfall = self._try_to_land()
        except End as end:
            return end
        except Refused as refusal:
            state = self.repo.journal.get(self.id).state
            if state in ("landed", "abandoned"):  # By somebody else's hand, just now.
                return End(state)
            return End("failed", str(refusal))

    def _take_up(self) -> Shortfall | None:
        """Go on from wherever an earlier run stopped."""
        contract = self._contract()
        if contract.this_run:
            self._turn(contract.this_run[-1], resumed=True)
            return self._try_to_land()
        last_briefed = contract.briefings[-1].at if contract.briefings else 0
        if contract.delivery and contract.delivery.at > last_briefed:
            return self._try_to_land()
        return Shortfall("", briefs.CARRY_ON) if contract.briefings else None

    def _contract(self) -> Contract:
        contract = self.repo.journal.get(self.id)
        if contract.state in ("landed", "abandoned"):
            raise End(contract.state)
        return contract

    def _brief(self, shortfall: Shortfall | None, *, same_round: bool = False) -> Briefed:
        contract, archetype = self._contract(), self.staffing.worker
        used = len({briefing.round for briefing in contract.this_run})
        if shortfall and used >= self.staffing.rounds and not same_round:
            raise End("failed", f"its rounds are used up, and {shortfall.reason}")
        workdir = self.repo.worktree(contract).path
        worker = self.crew.hire(archetype, workdir, self.id, f"run {self.id} {archetype}")
        checks = gates.gating_checks(contract, self.repo.settings())[len(contract.terms.checks) :]
        # A program that is started anew for each turn remembers nothing, so say it all each time.
        prompt = briefs.for_worker(
            briefs.assignment(contract, checks), shortfall.for_worker if shortfall else ""
        )
        last = contract.briefings[-1].round if contract.briefings else 0
        briefing = Briefed(last if same_round else last + 1, archetype, worker, prompt)
        self.repo.journal.append(self.id, briefing)
        return briefing

    def _turn(self, briefing: Briefed, *, resumed: bool = False) -> None:
        doing = "was working" if resumed else "is working"
        self.progress(f"round {briefing.round}: {briefing.worker} {doing}")
        result = self.crew.ask(briefing.worker, briefing.prompt, f"briefing {briefing.at}")
        if result.reason == "paused":
            raise End(
                "paused", f"{briefing.worker} is paused; see: keiyaku status {briefing.worker}"
            )
        if result.reason != "answered":
            if resumed:
                return self._turn(self._brief(Shortfall("", briefs.CARRY_ON), same_round=True))
            self._contract()
            raise End("failed", f"the turn of {briefing.worker} failed: {result.error}")
        self.claim = result.answer
        if reason := blocked_reason(self.claim):
            raise End("blocked", reason)
        return self.progress(f"round {briefing.round}: it says: {one_line(self.claim)}")

    def _try_to_land(self) -> Shortfall:
        """Ends the run, unless there is something for the worker to mend."""
        since = watching.progress_so_far(self.repo, self.id)
        try:
            self._deliver()
        except Refused as refusal:
            if refusal.code not in MENDABLE:
                raise
            return self._short(refusal.message, f"Your work was refused: {refusal}")
        shortfall = self._watch(since)
        if shortfall and not self._is_arguing():
            return shortfall
        if self.staffing.reviewer and (shortfall or self._wants_review()):
            since = watching.progress_so_far(self.repo, self.id)
            self.progress(f"a fresh {self.staffing.reviewer} is reviewing")
            reviewing.review(
                self.repo, self.crew, self._contract(), self.staffing.reviewer, self.claim
            )
            shortfall = self._watch(since)
        if (gate := self._review_gate()) and gate.status == "unsatisfied":
            reason = f"the reviewer objects: {one_line(gate.detail, 300)}".removesuffix(": ")
            return self._short(reason, briefs.objection(gate.detail))
        if shortfall:
            return shortfall
        raise End("waiting")

    def _is_arguing(self) -> bool:
        """The worker stands by a change to the tests: it says so, or was told and kept it."""
        contract = self._contract()
        if not (self.staffing.reviewer and contract.setback):
            return False
        told = any(briefs.ARGUE in briefing.prompt for briefing in contract.this_run)
        return contract.setback.cause == "tests-changed" and (told or "TEST CHANGE:" in self.claim)

    def _deliver(self) -> None:
        contract = self._contract()
        delivery = contract.delivery
        unchanged = delivery and delivery.change == offer.take(self.repo, contract).change
        last_briefed = contract.briefings[-1].at if contract.briefings else 0
        if contract.setback or not (delivery and unchanged and delivery.at > last_briefed):
            acts.deliver(self.repo, contract, True, self._author(contract))

    def _watch(self, since: int) -> Shortfall | None:
        watching.outcome(self.repo, self.repo.journal.get(self.id), None, self.progress, since)
        contract = self._contract()
        if not (setback := contract.setback):
            return None
        if setback.cause in ("blocked", "fault", "empty"):
            raise End("failed", setback.reason)
        if setback.cause == "conflict":
            acts.bring_in_conflict(self.repo, contract, self._author(contract))
        return self._short(setback.reason, briefs.setback(setback))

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
        (standing,) = self.repo.standings([self._contract()], None)
        return next((gate for gate in standing.gates if gate.name == gates.REVIEWED), None)

    def _author(self, contract: Contract) -> Actor:
        return Actor(worker=contract.briefings[-1].worker if contract.briefings else None)

    def _short(self, reason: str, for_worker: str) -> Shortfall:
        self.progress(f"not good enough: {reason}")
        return Shortfall(reason, for_worker)

    def _report(self, end: End) -> Report:
        contract = self.repo.journal.get(self.id)
        if contract.closed:
            contract = watching.outcome(self.repo, contract, None, lambda _: None, 0)
        if end.outcome != "paused":
            contract = self.repo.journal.append(self.id, RunEnded(end.outcome, end.reason))
        workers = self.crew.working_on(self.id)
        costs = [worker.cost_usd for worker in workers if worker.cost_usd is not None]
        return Report(
            id=self.id,
            state=contract.state,
            outcome=end.outcome,
            reason=end.reason,
            rounds=contract.briefings[-1].round if contract.briefings else 0,
            cost_usd=sum(costs) if costs else None,
            tokens=sum(worker.input_tokens + worker.output_tokens for worker in workers),
            workers=[worker.id for worker in sorted(workers, key=lambda worker: worker.born_at)],
            contract=views(self.repo, [contract])[0],
        )
