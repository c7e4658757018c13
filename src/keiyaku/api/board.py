"""The operations that look at a whole World."""

from keiyaku.api.operation import DEFAULT_ROWS, Operations, operation
from keiyaku.board.collect import survey
from keiyaku.board.model import Board


class Boards(Operations):
    @operation("board.status", needs=None, reads=True)
    def status(self, *, limit: int = DEFAULT_ROWS) -> Board:
        """What needs attention, then open contracts with their workers, then ready tasks."""
        session = self.session
        return survey(session.world, session.repo, limit, discreet=bool(session.worker))
