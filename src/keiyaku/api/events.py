"""The operation that reads the stream of changes."""

from keiyaku.api.operation import Listing, Operations, operation
from keiyaku.board import events
from keiyaku.board.events import START, WorldEvent


class Events(Operations):
    @operation("events.read", needs=None, reads=True)
    def read(
        self, cursor: str = START, *, wait: float | None = 0, limit: int = events.PAGE
    ) -> Listing[WorldEvent]:
        """The next changes after a cursor. If there is none, `wait` that many seconds for one."""
        found = events.wait_for(self.session.repo, self.session.world, cursor, wait, limit)
        return Listing(found, len(found))
