"""Progress on a terminal: lines scroll past, above a spinner that shows the time so far."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from keiyaku.api.operation import Session
from keiyaku.system.text import one_line, printable

SPINNER_WIDTH = 14  # The columns that the spinner and the time take, with some to spare.


@contextmanager
def live(session: Session) -> Iterator[None]:
    """Inside this block, show the session's progress that way if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = [SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)]
    earlier_progress = session.progress
    with Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("starting", total=None)

        def show(line: str) -> None:
            console.print(printable(line), style="dim")
            display.update(
                task, description=one_line(printable(line), console.width - SPINNER_WIDTH)
            )

        session.progress = show
        try:
            yield
        finally:
            session.progress = earlier_progress
