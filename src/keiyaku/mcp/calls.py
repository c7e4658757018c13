"""One call of a tool: where it is made, who owns the runs that it starts, and how it waits."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from keiyaku.api.operation import failure_of
from keiyaku.api.owner import Host
from keiyaku.errors import TimedOut
from keiyaku.system.progress import Progress
from keiyaku.system.units import Deadline
from keiyaku.world import World

SLICE_SECONDS = 1

Result = TypeVar("Result")


class ToolCall(Struct, frozen=True):
    cwd: Path
    repo: World | None  # Where contracts live, if the server was started with --repo.
    owner: Host  # The server's. When it closes, the runs that it owns stop.
    progress: Progress
    cancelled: threading.Event

    def watch(
        self,
        look: Callable[[float], Result],
        timeout: float | None,
        news: Callable[[Result], str],
    ) -> Result:
        """Call `look(seconds)` until it no longer times out, or `timeout` has passed.

        The wait is cut into slices for two reasons. Some clients give up on a tool that sends no
        progress, and a wait that the client has cancelled must not keep its thread.
        """
        deadline = Deadline(timeout)
        result = look(0)
        while isinstance(failure_of(result), TimedOut):
            if deadline.passed or self.cancelled.is_set():
                break
            self.progress(news(result))
            result = look(deadline.left(SLICE_SECONDS))
        return result
