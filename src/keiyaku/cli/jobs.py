"""The verbs on jobs."""

import shlex
from typing import Any

import click

from keiyaku.api.jobs import DEFAULT_LINES, Jobs
from keiyaku.api.operation import DEFAULT_ROWS
from keiyaku.cli.common import Face, Group, command, common_options, duration, table
from keiyaku.jobs.store import Job
from keiyaku.system.text import one_line

job = Group("job", params=common_options(), help="Long commands that outlive their callers.")
job_argument = click.argument("name", metavar="JOB")


def _cells(found: Job) -> tuple[str, str, str]:
    codes = {"exit": found.exit_code, "verify exit": found.verify_exit_code}
    facts = [f"{name} {code}" for name, code in codes.items() if code is not None]
    if found.confinement == "unconfined":
        facts.append("unconfined")
    state: str = found.state
    if facts:
        state += f" ({', '.join(facts)})"
    return found.id, state, one_line(shlex.join(found.command))


def _report(face: Face, found: Job) -> None:
    face.emit(found, table([_cells(found)]))


@command(group=job, example='keiyaku job start --key build --verify "test -s out.bin" -- make all')
@click.option("--key", metavar="K", help="The same key again gives the same job.")
@click.option("--verify", metavar="CMD", help="Must pass too, once the command has.")
@click.option("--writable", metavar="DIR", multiple=True, help="Beside this directory.")
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
def start(face: Face, words: tuple[str, ...], **options: Any) -> None:
    """Start a job here."""
    _report(face, Jobs(face.session).start(words, **options))


@command(group=job, example="keiyaku job status build")
@job_argument
def status(face: Face, name: str) -> None:
    """Show a job's state."""
    _report(face, Jobs(face.session).status(name))


@command(group=job, example="keiyaku job wait build --timeout 10m")
@job_argument
@click.option("--timeout", type=duration, metavar="DURATION", help="Stop waiting after this long.")
def wait(face: Face, name: str, timeout: float | None) -> None:
    """Wait for a job. Exit 0 only if it succeeded."""
    _report(face, Jobs(face.session).wait(name, timeout=timeout))


@command(group=job, example="keiyaku job logs build --lines 20")
@job_argument
@click.option(
    "--lines", type=click.IntRange(1), default=DEFAULT_LINES, help="How many of the last lines."
)
def logs(face: Face, name: str, lines: int) -> None:
    """Show the end of a job's output."""
    found = Jobs(face.session).logs(name, lines=lines)
    face.emit(found, found.log)


@command(group=job, example="keiyaku job kill build")
@job_argument
def kill(face: Face, name: str) -> None:
    """Stop a job, and all that it started."""
    _report(face, Jobs(face.session).kill(name))


@command(group=job, example="keiyaku job ls")
@click.option("--limit", type=click.IntRange(1), default=DEFAULT_ROWS, help="Rows to show.")
def ls(face: Face, limit: int) -> None:
    """List jobs."""
    found = Jobs(face.session).ls(limit=limit)
    face.emit(found, table([_cells(row) for row in found.rows], found.total) or ["no jobs"])
