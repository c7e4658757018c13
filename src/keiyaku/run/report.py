"""What `run` says at its end: of each contract, and of the whole."""

from collections.abc import Iterable, Sequence
from typing import Literal, cast

from msgspec import Struct

from keiyaku.api.akuma_handles import Status
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views.status import ContractView, situation, views
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run.task_order import Step
from keiyaku.system.text import one_line

# `waiting` means that the work is delivered and verified, and waits for somebody else, such as a
# reviewer. `blocked` means that the worker said that it cannot meet the terms.
Outcome = Literal["landed", "waiting", "blocked", "failed", "paused", "abandoned"]

EXAMINER_SAYS = "the examiner says: "  # How the reason begins, if that is who is blocked.


class ContractReport(Struct, frozen=True, kw_only=True):
    id: str  # The contract's id, or the task's if no contract could be made of it.
    outcome: Outcome
    reason: str
    task: str | None
    claim: str = ""  # The worker's last answer, if the run failed in spite of it.
    state: State | None = None
    rounds: int = 0
    cost_usd: float | None = None  # None if no agent reported a cost.
    tokens: int = 0
    workers: list[str] = []
    contract: ContractView | None = None

    @property
    def succeeded(self) -> bool:
        return self.outcome in ("landed", "waiting")

    @property
    def ends_a_race(self) -> bool:
        """Whether its rivals can stop. Work that only waits must be proven, with no concern."""
        if self.outcome != "waiting" or not self.contract:
            return self.outcome == "landed"
        if self.contract.proposed:
            return True
        is_held = any(concern.holds for concern in self.contract.concerns)
        return self.contract.proof.status != "unproven" and not is_held

    def headline(self) -> str:
        """How it has ended, and why, in one line."""
        line = f"{self.id} is {self.outcome}"
        if self.outcome in ("landed", "failed"):
            line = f"{self.id} {self.outcome}"
        why = self.reason
        if not why and self.outcome == "waiting" and self.contract:
            why = situation(self.contract)
        if why:
            line += f": {one_line('; '.join(why.splitlines()), 400)}"
        return line

    def why_not_landed(self) -> str:
        reason = self.reason or "it was abandoned"
        if self.outcome == "blocked" and reason.startswith(EXAMINER_SAYS):
            reason = f"the examiner is BLOCKED: {reason.removeprefix(EXAMINER_SAYS)}"
        elif self.outcome == "blocked":
            reason = f"the worker is BLOCKED: {reason}"
        return f"{self.id} did not land: {reason}"


class RunResult(Struct, frozen=True):
    rows: list[ContractReport]
    total: int
    halted: str | None = None  # Why the run stopped while there was still work to do.
    unfinished: int = 0  # How many tasks are left after a run of the ready ones.
    log: str | None = None  # Where a detached run writes. Such a run has no rows yet.
    red_checks: list[str] = []  # The project's checks that were left failing on the target.
    run: str | None = None  # The stored run's id. A dry run has none.
    stopped: bool = False  # Somebody told it to stop.
    steps: list[Step] = []  # What a dry run foresees.

    def failure(self) -> KeiyakuError | None:
        failed = [report for report in self.rows if not report.succeeded]
        if failed:
            lines = [report.why_not_landed() for report in failed]
            return Refused(failed[0].outcome, "\n".join(lines))
        if self.stopped:
            return None
        if self.halted and self.red_checks:
            return Refused("red-target", self.halted)
        if self.halted:
            return Refused("budget-spent", self.halted)
        return None


class DetachedRun(RunResult, frozen=True):
    id: str = ""


def report_from_journal(
    repo: Repository, contract: Contract, workers: Sequence[Status], trouble: str = ""
) -> ContractReport:
    """For a contract on which no loop has just ended. `trouble` says why none could begin."""
    outcome = "failed"
    reason = trouble
    if contract.closed:
        outcome = contract.state
        reason = ""
    elif contract.last_run and not trouble:
        outcome = contract.last_run.outcome
        reason = contract.last_run.reason
    (view,) = views(repo, [contract])
    return ContractReport(
        id=contract.id,
        task=view.task,
        state=contract.state,
        outcome=cast(Outcome, outcome),
        reason=reason,
        rounds=max((briefing.round for briefing in contract.briefings), default=0),
        cost_usd=total_cost(worker.cost_usd for worker in workers),
        tokens=sum(worker.input_tokens + worker.output_tokens for worker in workers),
        workers=[worker.id for worker in workers],
        contract=view,
    )


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    if not known:
        return None
    return sum(known)
