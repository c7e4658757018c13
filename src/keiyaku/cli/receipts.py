"""Contracts, rendered as text."""

from collections.abc import Iterable, Iterator, Sequence

from keiyaku.api.contract_results import headline
from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import PROVEN, VERIFIED
from keiyaku.contract.views.status import ContractView, Overlap
from keiyaku.evidence.concerns.model import Concern
from keiyaku.system.text import first_few, one_line
from keiyaku.system.units import format_cost

MOST_CONCERNS = 20
_STEPS = ("next: ", "it is held; ")
UNCONFINED = (
    "unconfined: grants and hidden checks hold against a worker that uses Keiyaku, "
    "not against one that goes round it"
)


def receipt(view: ContractView, *, with_next: bool = True) -> list[str]:
    """What became of a contract, on what evidence, and what would move it on."""
    details = [line for line in _details(view) if with_next or not line.startswith(_STEPS)]
    return [headline(view), *indented(details)]


def _details(view: ContractView) -> Iterator[str]:
    if view.question:
        yield from f"question: {view.question}".splitlines()
    if view.next:
        yield f"next: {view.next}"
    if view.setback:
        yield from remarks(view.checks, view.target)
        yield from setback_lines(view.setback)
    else:
        yield from map(check_line, view.checks)
        yield from remarks(view.checks, view.target)
        if view.checks and view.proof.summary:
            yield view.proof.summary
        if view.state != "abandoned":
            yield from _gates(view)
    if view.worktree:
        yield f"worktree: {view.worktree}"
    if view.state == "open":
        yield f"target: {view.target}"
        if view.waits_for:
            yield f"after: {first_few(view.waits_for)}"
    if view.task:
        yield f"task: {view.task}"
    if view.cost_usd is not None:
        yield f"cost: {format_cost(view.cost_usd, view.cost_estimated)}"
    if view.arc and view.worktree:
        yield f"arc: {view.arc.title}"
    if view.rescued and view.commit:
        yield f"what did not land is saved on {view.rescued}"
    elif view.rescued:
        yield f"its work is saved on {view.rescued}"
    yield from concern_lines(view.concerns)
    yield from overlap_lines(view.overlaps)
    yield from view.notes
    if view.confinement == "unconfined" and view.state == "open":
        yield UNCONFINED
    elif view.confinement == "unconfined":
        yield "unconfined"


def _gates(view: ContractView) -> Iterator[str]:
    if view.state == "open" and all(gate.status == "missing" for gate in view.gates):
        yield f"gates: {', '.join(gate.name for gate in view.gates) or 'none'}"
        return
    for gate in view.gates:
        if gate.name in (VERIFIED, PROVEN) and gate.status == "satisfied" and not gate.detail:
            continue  # The lines of its checks and its proof already say so.
        is_in_the_headline = gate.name == PROVEN and gate.status == "missing"
        if gate.name == PROVEN and gate.status == "satisfied":
            yield "accepted by a review"
        elif gate.detail and not is_in_the_headline:
            yield f"{gate.name}: {gate.status} ({one_line(gate.detail, 300)})"
        elif not gate.detail:
            yield f"{gate.name}: {gate.status}"
        awaited = gate.name != VERIFIED and gate.status in ("missing", "stale")
        if awaited and view.state == "delivered" and not view.next:
            if gate.name == PROVEN:  # Nobody should accept unproven work unread.
                yield f"it is held; read it with: keiyaku diff {view.id}"
            yield f"next: {gate.command(view.id)}"


def concern_lines(concerns: Sequence[Concern]) -> Iterator[str]:
    for concern in concerns[:MOST_CONCERNS]:
        if concern.holds:
            yield f"concern: {concern}"
        else:
            yield f"note: {concern}"
    if len(concerns) > MOST_CONCERNS:
        yield f"({len(concerns) - MOST_CONCERNS} more not shown; --json has all)"


def setback_lines(setback: Setback) -> Iterator[str]:
    for result in setback.checks:
        if not result.passed and not result.hidden:
            yield from _failed_check_lines(result)
    yield from setback.hint.splitlines()


def _failed_check_lines(result: CheckResult) -> Iterator[str]:
    if result.lapses:
        yield "with the target's tests:"
    for line in result.script.splitlines()[:10]:
        yield f"$ {line}"
    yield from result.tail
    output = "\n".join(result.tail)
    said = f" {result} "  # The headline.
    not_shown = []
    for test in result.failing:
        in_headline = any(f" {test}{after}" in said for after in " ,")
        if test not in output and not in_headline:
            not_shown.append(test)
    if not_shown:
        yield f"also failed: {first_few(not_shown)}"


def check_line(result: CheckResult) -> str:
    if result.script:
        return f"{result}: {one_line(result.script)}"
    return str(result)


def remarks(results: Sequence[CheckResult], target: str) -> Iterator[str]:
    """What the checks overlooked, and what they could not see."""
    for result in results:
        if result.flaky:
            yield f"flaky in {result.name} (failed, and then passed): {first_few(result.flaky)}"
        if result.false_start:
            what = f"it failed before its tests started ({result.false_start}), and then passed"
            yield f"flaky in {result.name}: {what}"
        if result.known:
            yield f"in knownFailures, and fails on {target} too: {first_few(result.known)}"
    unreported = [result.name for result in results if result.passed and result.unreported]
    if unreported:
        yield f"no test report was read from {first_few(unreported)}: only the exit status counts"


def overlap_lines(overlaps: Sequence[Overlap], most: int = 10) -> Iterator[str]:
    for overlap in overlaps[:most]:
        yield f"overlaps {overlap.contract} in {first_few(overlap.patterns)}"
    if len(overlaps) > most:
        yield f"and overlaps {len(overlaps) - most} more"


def indented(texts: Iterable[str]) -> list[str]:
    lines = []
    for text in texts:
        lines += [f"  {line}".rstrip() for line in text.split("\n")]
    return lines
