"""The operation that reports on a stretch of time."""

import time

from msgspec.structs import replace

from keiyaku.api.operation import Operations, operation
from keiyaku.board.report import formats
from keiyaku.board.report.gather import gather
from keiyaku.board.report.model import Report
from keiyaku.errors import Refused, Usage
from keiyaku.system.files import write_atomically

A_NIGHT = 12 * 3600.0
FORMATS = {".md": formats.as_markdown, ".html": formats.as_html}


class Reports(Operations):
    """Reports of what landed, waits or failed."""

    @operation("report.report", needs=None)
    def report(self, *, since: float = A_NIGHT, out: str | None = None) -> Report:
        """What landed, waits or failed in the last `since` seconds, with its cost and caveats.

        Each item has the command that moves it on. `out` names a .md or .html file to write.
        """
        session = self.session
        if session.worker:  # It holds the words of all the others.
            message = f"{session.worker.id} cannot read the report"
            raise Refused("not-allowed", message, "ask whoever called it")
        if not since >= 0:  # Put this way, it refuses NaN too.
            raise Usage("usage", "--since cannot be negative")
        path = session.cwd / (out or "")
        if out is not None and path.suffix.lower() not in FORMATS:
            raise Usage("usage", f"--out names a .md or .html file, and not {out!r}")
        report = gather(session.world, session.repo, max(time.time() - since, 0))
        if out is None:
            return report
        try:
            write_atomically(path, FORMATS[path.suffix.lower()](report).encode())
        except OSError as error:
            raise Refused("unwritable", f"cannot write {path}: {error.strerror}") from error
        return replace(report, file=str(path))
