"""Contracts, rendered as text."""

from collections.abc import Iterator, Sequence

from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import VERIFIED
from keiyaku.contract.views.status import ContractView, Overlap, situation
from keiyaku.errors import Fault, KeiyakuError, Refused, TimedOut
from keiyaku.system.text import first_few, one_line

UNCONFINED = (
    "unconfined: grants and hidden checks hold against a worker that uses Keiyaku, "
    "not against one that goes round it"
)


def receipt(view: ContractView) -> list[str]:
    """What became of a contract, on what evidence, and what would move it on."""
    return [headline(view), *indented(_details(view))]


def headline(view: ContractView) -> str:
    if view.commit:
        return f"{view.id} landed on {view.target} as {view.commit[:12]}"
    if view.setback:
        return f"{view.id} did not land: {view.setback.reason}"
    return f"{view.id} is {situation(view)}"


def failure(view: ContractView) -> KeiyakuError | None:
    """The verdict of a command that was meant to move the contract towards landing."""
    if view.setback:
        return refusal(view.setback, headline(view))
    if view.queued and not view.commit:
        return TimedOut(
            "timeout", headline(view), f"see how it ends with: keiyaku status {view.id}"
        )
    return None


def refusal(setback: Setback, message: str) -> KeiyakuError:
    return (Fault if setback.cause == "fault" else Refused)(setback.cause, message, setback.hint)


def _details(view: ContractView) -> Iterator[str]:
    if view.setback:
        yield from setback_lines(view.setback)
    else:
        yield from map(check_line, view.checks)
        yield from _gates(view) if view.state != "abandoned" else ()
    if view.worktree:
        yield f"worktree: {view.worktree}"
    if view.state == "open":
        yield f"target: {view.target}"
        if view.waits_for:
            yield f"after: {first_few(view.waits_for)}"
    if view.task:
        yield f"task: {view.task}"
    if view.arc and view.worktree:
        yield f"arc: {view.arc.title}"
    if view.rescued:
        yield f"{'what did not land' if view.commit else 'its work'} is saved on {view.rescued}"
    yield from overlap_lines(view.overlaps)
    yield from view.notes
    if view.confinement == "unconfined":
        yield UNCONFINED if view.state == "open" else "unconfined"


def _gates(view: ContractView) -> Iterator[str]:
    if view.state == "open" and all(gate.status == "missing" for gate in view.gates):
        yield f"gates: {', '.join(gate.name for gate in view.gates) or 'none'}"
        return
    for gate in view.gates:
        if gate.name == VERIFIED and gate.status == "satisfied":
            continue  # The checks speak for it.
        detail = f" ({one_line(gate.detail, 300)})" if gate.detail else ""
        yield f"{gate.name}: {gate.status}{detail}"
        awaited = gate.name != VERIFIED and gate.status in ("missing", "stale")
        if awaited and view.state == "delivered":
            yield f"next: {gate.command(view.id)}"


def setback_lines(setback: Setback) -> Iterator[str]:
    for result in setback.checks:
        if not result.passed and not result.hidden:
            if result.lapses:
                yield "with the target's tests:"
            yield from (f"$ {line}" for line in result.script.splitlines()[:10])
            yield from result.tail
            if unseen := [id for id in result.failing if not any(id in x for x in result.tail)]:
                yield f"also failed: {first_few(unseen)}"
    yield from setback.hint.splitlines()


def check_line(result: CheckResult) -> str:
    return f"{result}: {one_line(result.script)}" if result.script else str(result)


def overlap_lines(overlaps: Sequence[Overlap], most: int = 10) -> Iterator[str]:
    for overlap in overlaps[:most]:
        yield f"overlaps {overlap.contract} in {first_few(overlap.patterns)}"
    if len(overlaps) > most:
        yield f"and overlaps {len(overlaps) - most} more"


def indented(lines: Iterator[str] | Sequence[str]) -> list[str]:
    return [f"  {line}".rstrip() for text in lines for line in text.split("\n")]
