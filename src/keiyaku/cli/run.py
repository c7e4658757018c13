"""The verb that runs the whole loop."""

from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from keiyaku.api.operation import failure_of
from keiyaku.cli import receipts
from keiyaku.cli.common import Face, command, read_document, read_words, table
from keiyaku.cli.contracts import document_from, gates_option, pull_request_option, source_of
from keiyaku.cli.live import live
from keiyaku.contract.views.status import situation
from keiyaku.run.operations import Ran, Runs
from keiyaku.run.report import Report
from keiyaku.system.text import counted, one_line

MOST_ROWS = 100


@command(example='keiyaku run --objective "Fix the lint" --check "ruff check ." --worker claude')
@click.argument("names", metavar="[FILE|KEI]...", nargs=-1)
@click.option("--objective", metavar="TEXT", help="What is wanted, in place of a document.")
@click.option("--ready", is_flag=True, help="Every ready task, and those that it releases.")
@click.option("--check", "checks", metavar="CMD", multiple=True, help="A command that must pass.")
@gates_option
@click.option("--target", metavar="BRANCH", help="Where it lands; by default, this branch.")
@pull_request_option
@click.option("--worker", metavar="A[,B]", help="Who works, and who takes over.")
@click.option("--reviewer", metavar="A", help="The archetype that reviews it; else you do.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Tries for each worker (3).")
@click.option("--attempts", type=click.IntRange(1), default=1, help="Rivals, of which one lands.")
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, help="Contracts at once.")
@click.option("--budget", type=float, metavar="USD", help="The most that the whole run spends.")
@click.option("--detach", is_flag=True, help="Go on without this terminal.")
def run(face: Face, names: tuple[str, ...], objective: str | None, **options: Any) -> None:
    """Brief a worker, check its work, and go back to it until that lands."""
    files = [name for name in names if name == "-" or name.endswith(".md") or Path(name).is_file()]
    with document_from(face, "-" if "-" in names else None) as piped, live(face.session):
        ran = Runs(face.session).run(
            contracts=[name for name in names if name not in files],
            documents=[piped or "" if name == "-" else read_document(name) for name in files],
            sources=[source_of(name) for name in files],
            objective=objective and read_words(objective),
            **options,
        )
    # One contract's keys also stand at the top, where `bind` and `deliver` have theirs.
    only = msgspec.structs.asdict(ran.rows[0]) if ran.total == 1 else {}
    staff = "".join(
        f" --{role} {options[role]}" for role in ("worker", "reviewer") if options[role]
    )
    if ran.log:
        text = [f"the run goes on by itself; its log is {ran.log}"]
    elif ran.total == 1 and not options["ready"]:
        text = _closing_lines(ran.rows[0], staff)
    else:
        text = _closing_table(ran)
    face.emit(only | msgspec.structs.asdict(ran), text, failure_of(ran))


def _closing_lines(report: Report, staff: str) -> list[str]:
    assert report.contract
    lines = receipts.receipt(report.contract)
    if report.outcome == "waiting" and report.contract.checks:
        lines[0] = lines[0].replace(" is delivered", " is verified", 1)
    elif report.reason:
        lines[0] = report.why_not_landed()
        if report.claim:
            lines.insert(1, f"  the worker claimed: {report.claim}")
        lines.append(f"  go on with: keiyaku run {report.id}{staff}")
    return [*lines, f"  {counted(report.rounds, 'round')}, {_cost([report])}"]


def _closing_table(ran: Ran) -> list[str]:
    """What needs somebody comes first."""
    left = []
    if ran.unfinished:
        left = [f"{counted(ran.unfinished, 'task')} unfinished; see why with: keiyaku task ls"]
    if not ran.rows:
        return [ran.halted or "no task is ready", *left]
    rows = [
        (r.task or r.id, r.outcome, counted(r.rounds, "round"), _cost([r]), _remark(r))
        for r in sorted(ran.rows, key=lambda report: report.outcome == "landed")
    ]
    outcomes = Counter(report.outcome for report in ran.rows)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    lines = table(rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        lines.append(f"({len(rows) - MOST_ROWS} more not shown; --json has all)")
    closing = "; ".join(filter(None, [summary, _cost(ran.rows), ran.halted]))
    return [*lines, *left, closing]


def _remark(report: Report) -> str:
    view = report.contract
    if view and view.commit:
        return view.commit[:12]
    why = report.reason or (situation(view) if view else "")
    return one_line(f"{report.id}: {why}" if report.task and view else why, 160)


def _cost(reports: list[Report]) -> str:
    costs = [report.cost_usd for report in reports if report.cost_usd is not None]
    tokens = sum(report.tokens for report in reports)
    cost = f"${sum(costs):.4f}" if costs else "no cost reported"
    return f"{cost}, {tokens:,} tokens" if tokens else cost
