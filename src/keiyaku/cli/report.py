"""The report of a night."""

import click

from keiyaku.api.report import Reports
from keiyaku.board.report.formats import as_text
from keiyaku.cli.common import Face, command, duration


@command(example="keiyaku report --since 2d --out report.html")
@click.option("--since", type=duration, default="12h", metavar="DURATION", help="12h by default.")
@click.option("--out", metavar="FILE", help="Write it to a .md or .html file.")
def report(face: Face, since: float, out: str | None) -> None:
    """Tell what landed, waits or failed, and what it cost."""
    found = Reports(face.session).report(since=since, out=out)
    if found.file:
        face.emit(found, f"wrote {found.file}: {found.summary()}")
    else:
        face.emit(found, as_text(found))
