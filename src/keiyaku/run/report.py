"""How a run ended."""

from typing import Literal

from msgspec import Struct

from keiyaku.contract.record.state import State
from keiyaku.contract.views.status import ContractView

# `waiting` is delivered and verified. `blocked` is the worker's own word.
Outcome = Literal["landed", "waiting", "blocked", "failed", "paused", "abandoned"]


class Report(Struct, frozen=True, kw_only=True):
    id: str  # The contract's; the task's, if no contract could be made of it.
    outcome: Outcome
    reason: str
    task: str | None
    claim: str = ""  # The worker's last answer, where that was not borne out.
    state: State | None = None
    rounds: int = 0
    cost_usd: float | None = None  # None where no agent reports a cost.
    tokens: int = 0
    workers: list[str] = []
    contract: ContractView | None = None

    def why_not_landed(self) -> str:
        reason = self.reason or "it was abandoned"
        if self.outcome == "blocked":
            reason = f"the worker is BLOCKED: {reason}"
        return f"{self.id} did not land: {reason}"
