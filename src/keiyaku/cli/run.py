"""The verb that runs the whole loop."""

from pathlib import Path
from typing import Any

import click
import msgspec

from keiyaku.api.runs import Runs
from keiyaku.cli import receipts
from keiyaku.cli.contracts import document_from, gates_option, source_of
from keiyaku.cli.face import Face, command, read_document, read_words
from keiyaku.cli.live import live
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.flow.run import Report
from keiyaku.system.text import counted


@command(example='keiyaku run --objective "Fix the lint" --check "ruff check ." --worker claude')
@click.argument("names", metavar="[FILE|KEI]...", nargs=-1)
@click.option("--objective", metavar="TEXT", help="What is wanted, in place of a document.")
@click.option("--check", "checks", metavar="CMD", multiple=True, help="A command that must pass.")
@gates_option
@click.option("--worker", default="worker", metavar="A", help="The archetype that does the work.")
@click.option("--reviewer", metavar="A", help="The archetype that reviews it; else you do.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Tries.")
def run(face: Face, names: tuple[str, ...], objective: str | None, **options: Any) -> None:
    """Brief a worker, check its work, and go back to it until that lands."""
    files = [name for name in names if name.endswith(".md") or Path(name).is_file()]
    with document_from(face, "-" if "-" in names else None) as piped, live(face.session):
        reports = Runs(face.session).run(
            contracts=[name for name in names if name not in ("-", *files)],
            documents=[*map(read_document, files), *([] if piped is None else [piped])],
            sources=[source_of(name) for name in (*files, *["-"] * (piped is not None))],
            objective=objective and read_words(objective),
            **options,
        )
    # One contract's keys also stand at the top, where `bind` and `deliver` have theirs.
    only = msgspec.structs.asdict(reports.rows[0]) if reports.total == 1 else {}
    staff = "".join(
        f" --{role} {options[role]}" for role in ("worker", "reviewer") if options[role]
    )
    text = [line for report in reports.rows for line in _closing_lines(report, staff)]
    face.emit(only | msgspec.structs.asdict(reports), text, _failure(reports.rows))


def _closing_lines(report: Report, staff: str) -> list[str]:
    view = report.contract
    lines = receipts.receipt(view)
    if report.outcome == "waiting" and view.checks:
        lines[0] = lines[0].replace(" is delivered", " is verified", 1)
    elif report.reason:
        lines[0] = _headline(report)
        lines.append(f"  go on with: keiyaku run {report.id}{staff}")
    cost = "no cost reported" if report.cost_usd is None else f"${report.cost_usd:.4f}"
    tokens = f", {report.tokens:,} tokens" if report.tokens else ""
    return [*lines, f"  {counted(report.rounds, 'round')}, {cost}{tokens}"]


def _headline(report: Report) -> str:
    why = (
        f"the worker is BLOCKED: {report.reason}" if report.outcome == "blocked" else report.reason
    )
    return f"{report.id} did not land: {why or 'it was abandoned'}"


def _failure(reports: list[Report]) -> KeiyakuError | None:
    failed = [report for report in reports if report.outcome not in ("landed", "waiting")]
    return Refused(failed[0].outcome, "\n".join(map(_headline, failed))) if failed else None
