"""What the operations that move a contract return. Each result knows whether it is a failure.

They have the fields of the view that they are made from.
"""

from msgspec import Struct

from keiyaku.contract.commands.audit import Audit
from keiyaku.contract.record.entries import Setback
from keiyaku.contract.views.status import ContractView, situation
from keiyaku.errors import Fault, KeiyakuError, Refused, TimedOut


class HandedIn(ContractView, frozen=True):
    """A contract after a delivery or an approval, which was meant to move it towards landing."""

    def failure(self) -> KeiyakuError | None:
        if self.setback:
            return _refusal(self.setback, headline(self))
        if self.queued and not self.commit:
            hint = f"see how it ends with: keiyaku status {self.id}"
            return TimedOut("timeout", headline(self), hint)
        return None


class Dependent(Struct, frozen=True):
    """A contract or a task that was built on a landing."""

    id: str
    state: str
    why: str


class Undone(HandedIn, frozen=True):
    """The contract that reverts a landing, with what that landing leaves behind."""

    reopens: str | None = None  # The task, once this has landed.
    built_on: tuple[Dependent, ...] = ()


class GivenUp(ContractView, frozen=True):
    """A contract after it was abandoned."""

    def failure(self) -> KeiyakuError | None:
        if self.worktree:
            return Fault("worktree-kept", "\n".join(self.notes))
        return None


class Rehearsal(Audit, frozen=True):
    """What an audit found."""

    def headline(self) -> str:
        if self.setback:
            return f"{self.id} would not land: {self.setback.reason}"
        return f"{self.id} is fit to deliver"

    def failure(self) -> KeiyakuError | None:
        if self.setback:
            return _refusal(self.setback, self.headline())
        return None


def headline(view: ContractView) -> str:
    """What has become of a contract, in one sentence."""
    if view.commit and view.reverted_by:
        return f"{view.id} landed as {view.commit[:12]}, and was reverted by {view.reverted_by}"
    if view.commit:
        return f"{view.id} landed on {view.target} as {view.commit[:12]}"
    if view.setback:
        return f"{view.id} did not land: {view.setback.reason}"
    return f"{view.id} is {situation(view)}"


def _refusal(setback: Setback, message: str) -> KeiyakuError:
    if setback.cause == "fault":
        return Fault(setback.cause, message, setback.hint)
    return Refused(setback.cause, message, setback.hint)
