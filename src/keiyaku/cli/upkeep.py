"""The verbs that look after a World."""

import json

import click

from keiyaku.api.operation import DEFAULT_ROWS, failure_of
from keiyaku.api.upkeep import Upkeep
from keiyaku.cli.common import Face, command, duration, table


@command(example="keiyaku reconcile kei/parse-durations")
@click.argument("contract", metavar="[KEI]", required=False)
@click.option("--actor", metavar="NAME", help="Who does this, for the journal.")
def reconcile(face: Face, contract: str | None, actor: str | None) -> None:
    """Repair what was removed or moved by hand, and try blocked landings again."""
    result = Upkeep(face.session).reconcile(contract, actor=actor)
    done = [note for note in result.rows if note.ok]
    left = [note for note in result.rows if not note.ok]
    shown = done[:DEFAULT_ROWS] + left[:DEFAULT_ROWS]
    lines = [f"{note.id}: {note.message}\n  {note.hint}".rstrip() for note in shown]
    if len(shown) < result.total:
        lines.append(f"({result.total - len(shown)} more not shown; --json has all)")
    face.emit(result, lines or "nothing to repair", failure_of(result))


@command(example="keiyaku doctor")
def doctor(face: Face) -> None:
    """Check git, the sandbox, the settings, the agents and the databases."""
    result = Upkeep(face.session).doctor()
    rows: list[tuple[str, str, str]] = []
    for diagnosis in result.rows:
        rows.append((diagnosis.status, diagnosis.subject, diagnosis.message))
        if diagnosis.fix:
            rows += [("", "", line) for line in f"fix: {diagnosis.fix}".splitlines()]
    face.emit(result, table(rows), failure_of(result))


@command(example="keiyaku clean --older-than 30d --dry-run")
@click.option(
    "--older-than", type=duration, default="14d", metavar="D", help="What is old; by default, 14d."
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def clean(face: Face, older_than: float, dry_run: bool) -> None:
    """Remove old logs, refs, caches and temporary files. Nothing unlanded goes."""
    removed = Upkeep(face.session).clean(older_than=older_than, dry_run=dry_run)
    verb = "would remove" if dry_run else "removed"
    rows = [(verb, row.kind, str(row.count), f"{row.bytes / 1e6:.1f} MB") for row in removed.rows]
    face.emit(removed, table(rows) or "nothing to remove")


@command(example="keiyaku settings")
def settings(face: Face) -> None:
    """Show the settings in effect, and the file that each came from."""
    found = Upkeep(face.session).settings()
    rows = [(row.name, row.source, json.dumps(row.value, ensure_ascii=False)) for row in found.rows]
    face.emit(found, [*table(rows), *found.notes])
