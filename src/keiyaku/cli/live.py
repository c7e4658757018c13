"""Progress on a terminal: lines scroll past, above one that shows that time is passing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from keiyaku.api.operation import Session
from keiyaku.system.text import one_line, printable


@contextmanager
def live(session: Session) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    plain = session.progress
    with Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("starting", total=None)

        def show(line: str) -> None:
            console.print(printable(line), style="dim")
            display.update(task, description=one_line(printable(line), console.width - 14))

        session.progress = show
        try:
            yield
        finally:
            session.progress = plain
