"""Stored runs, as `status`, `ls`, `wait` and `stop` print them."""

from collections.abc import Sequence

import click
from msgspec import to_builtins

from keiyaku.api.runs import StoredRuns
from keiyaku.cli.common import Face, command, table
from keiyaku.errors import Usage
from keiyaku.run_store import Run
from keiyaku.system.text import one_line
from keiyaku.system.units import format_time

MOST_ROWS = 40


def show_status(face: Face, name: str) -> None:
    run = StoredRuns(face.session).status(name)
    face.emit(run, _described(run))


def show_list(face: Face, limit: int) -> None:
    found = StoredRuns(face.session).ls(limit=limit)
    rows = [
        [run.id, run.state, format_time(run.started_at), one_line(run.subject, 60), run.summary]
        for run in found.rows
    ]
    face.emit(found, table(rows, found.total) or "there are no runs")


def wait_for(face: Face, names: Sequence[str], timeout: float | None) -> None:
    if len(names) > 1:
        raise Usage("usage", "wait takes one run, and nothing beside it")
    run = StoredRuns(face.session).wait(names[0], timeout=timeout)
    face.emit(run, _described(run))


@command(example="keiyaku stop run/1a2b3c4d\nkeiyaku stop --all --now")
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--all", "every", is_flag=True, help="Every live run.")
@click.option("--now", is_flag=True, help="Stop the turns under way too.")
def stop(face: Face, name: str | None, every: bool, now: bool) -> None:
    """Have a run start nothing new. All work is kept."""
    stopped = StoredRuns(face.session).stop(name, all=every, now=now)
    lines = []
    for run in stopped.rows:
        lines.append(f"{run.id} {run.state}: {run.summary}")
        if run.is_alive:
            lines.append(f"  the turns under way finish first; wait with: keiyaku wait {run.id}")
    face.emit(stopped, lines or "no run is alive")


def _described(run: Run) -> list[str]:
    options = ", ".join(f"{name} {value}" for name, value in to_builtins(run.options).items())
    by_need = sorted(run.contracts.items(), key=lambda pair: pair[1].outcome == "landed")
    rows = table([[id, row.outcome, one_line(row.reason, 160)] for id, row in by_need[:MOST_ROWS]])
    if len(by_need) > MOST_ROWS:
        rows.append(f"({len(by_need) - MOST_ROWS} more not shown; --json has all)")
    details = [*rows, run.summary, f"options: {options}, jobs {run.request.jobs}"]
    details.append(f"log: {run.log}")
    return [f"{run.id} {run.state}: {run.subject}", *(f"  {line}" for line in details)]
