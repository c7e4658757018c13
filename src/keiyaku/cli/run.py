"""The verb that runs the whole loop."""

from collections import Counter
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from keiyaku.api.operation import failure_of
from keiyaku.cli import receipts
from keiyaku.cli.common import Face, command, duration, read_document, read_words, table
from keiyaku.cli.contracts import (
    document_from,
    gates_option,
    proof_option,
    pull_request_option,
    source_of,
)
from keiyaku.cli.live import live
from keiyaku.contract.views.status import ContractView, awaited, situation
from keiyaku.run.operations import Runs
from keiyaku.run.report import ContractReport, RunResult, total_cost
from keiyaku.run.task_order import Step
from keiyaku.system.text import counted, one_line
from keiyaku.system.units import format_cost

MOST_ROWS = 100
LONGEST_REMARK = 160


@command(example='keiyaku run --objective "Fix the lint" --check "ruff check ." --worker claude')
@click.argument("names", metavar="[FILE|KEI]...", nargs=-1)
@click.option("--objective", metavar="TEXT", help="What is wanted, in place of a document.")
@click.option("--ready", is_flag=True, help="Every ready task, and those that it releases.")
@click.option("--check", "checks", metavar="CMD", multiple=True, help="A command that must pass.")
@gates_option
@click.option("--target", metavar="BRANCH", help="Where it lands; by default, this branch.")
@pull_request_option
@proof_option
@click.option("--worker", metavar="A[,B]", help="Who works, and who takes over.")
@click.option("--reviewer", metavar="A", help="The archetype that reviews it; else you do.")
@click.option("--examiner", metavar="A", help="Who first writes hidden tests from the terms.")
@click.option("--rounds", type=click.IntRange(1), help="Tries for each worker (3).")
@click.option("--attempts", type=click.IntRange(1), help="Rivals, of which one lands.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Contracts at once.")
@click.option("--budget", type=float, metavar="USD", help="The most that the whole run spends.")
@click.option("--turn-timeout", type=duration, metavar="D", help="The longest turn (2h).")
@click.option("--silence-timeout", type=duration, metavar="D", help="The longest silence (30m).")
@click.option("--watch", is_flag=True, help="Stay, and go on after reviews, answers and new tasks.")
@click.option("--dry-run", is_flag=True, help="Only show what would start, and in which order.")
@click.option("--detach", is_flag=True, help="Go on without this terminal.")
def run(face: Face, names: tuple[str, ...], objective: str | None, **options: Any) -> None:
    """Brief a worker, check its work, and go back to it until that lands."""
    files = [name for name in names if _is_document(name)]
    stdin = None
    if "-" in names:
        stdin = "-"
    with document_from(face, stdin) as piped, live(face.session):
        documents = []
        for name in files:
            if name == "-":
                documents.append(piped or "")
            else:
                documents.append(read_document(name))
        if objective:
            objective = read_words(objective)
        result = Runs(face.session).run(
            contracts=[name for name in names if name not in files],
            documents=documents,
            sources=[source_of(name) for name in files],
            objective=objective,
            **options,
        )

    if options["dry_run"]:
        text = table([_step_row(step) for step in result.steps]) or ["nothing would start"]
    elif result.log:
        text = [f"{result.run} goes on by itself; its log is {result.log}"]
        text.append(f"  wait for it with: keiyaku wait {result.run}")
    elif result.total == 1 and not options["ready"]:
        text = _one_contract(result.rows[0], options)
    else:
        text = _many_contracts(result)
    keys = asdict(result)
    if result.total == 1:
        # One contract's keys also stand at the top, where `bind` and `deliver` have theirs.
        keys = asdict(result.rows[0]) | keys
    face.emit(keys, text, failure_of(result))


def _step_row(step: Step) -> list[str]:
    when = "now"
    if step.after:
        when = f"after {', '.join(step.after)}"
    return [step.action, step.id, when, one_line(step.note, LONGEST_REMARK)]


def _is_document(name: str) -> bool:
    return name == "-" or name.endswith(".md") or Path(name).is_file()


def _one_contract(report: ContractReport, options: dict[str, Any]) -> list[str]:
    view = report.contract
    assert view
    headline, *details = receipts.receipt(view)
    if report.outcome == "waiting" and view.checks:
        what = _awaited(view)
        if what:
            headline = f"{view.id} is verified, and waits for {what}"
    elif report.reason:
        headline = report.why_not_landed()
        if report.claim:
            details.insert(0, f"  the worker claimed: {report.claim}")
        again = f"keiyaku run {report.id}"
        for role in ("worker", "reviewer", "examiner"):
            if options[role]:
                again += f" --{role} {options[role]}"
        if not view.next:
            details.append(f"  go on with: {again}")
    return [headline, *details, f"  {counted(report.rounds, 'round')}, {_cost([report])}"]


def _awaited(view: ContractView) -> str | None:
    """What a verified delivery waits for. None if it has moved on, or somebody has objected."""
    if view.state != "delivered" or view.setback or view.queued or view.held:
        return None
    if view.forge_wants or view.forge_doubt:
        return None
    if view.proposed:
        return f"{view.pull_request} to be merged"
    if any(gate.status == "unsatisfied" for gate in view.gates):
        return None
    return awaited(view)


def _many_contracts(result: RunResult) -> list[str]:
    """A table in which what needs somebody comes first, and then a summary."""
    unfinished = []
    if result.unfinished:
        tasks = counted(result.unfinished, "task")
        unfinished.append(f"{tasks} unfinished; see why with: keiyaku task ls")
    if not result.rows:
        return [result.halted or "no task is ready", *unfinished]

    reports = sorted(result.rows, key=lambda report: report.outcome == "landed")
    lines = table([_row(report) for report in reports[:MOST_ROWS]])
    if len(reports) > MOST_ROWS:
        lines.append(f"({len(reports) - MOST_ROWS} more not shown; --json has all)")

    outcomes = Counter(report.outcome for report in result.rows)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    summary = f"{counts}; {_cost(result.rows)}"
    if result.halted:
        summary += f"; {result.halted}"
    return [*lines, *unfinished, summary]


def _row(report: ContractReport) -> list[str]:
    rounds = counted(report.rounds, "round")
    return [report.task or report.id, report.outcome, rounds, _cost([report]), _remark(report)]


def _remark(report: ContractReport) -> str:
    view = report.contract
    if view is None:
        return one_line(report.reason, LONGEST_REMARK)
    if view.commit:
        return view.commit[:12]
    remark = report.reason or situation(view)
    if report.task:  # The row begins with the task, so name the contract here.
        remark = f"{report.id}: {remark}"
    return one_line(remark, LONGEST_REMARK)


def _cost(reports: list[ContractReport]) -> str:
    cost = total_cost(report.cost_usd for report in reports)
    tokens = sum(report.tokens for report in reports)
    text = "no cost reported"
    if cost is not None:
        text = format_cost(cost)
    if tokens:
        text += f", {tokens:,} tokens"
    return text
