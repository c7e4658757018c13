"""The operations that look at a whole World."""

from keiyaku.api.operation import DEFAULT_ROWS, Operations, operation
from keiyaku.board.collect import collect
from keiyaku.board.model import Board


class Boards(Operations):
    @operation("board.status", needs=None, reads=True)
    def status(self, *, limit: int = DEFAULT_ROWS) -> Board:
        """What needs attention, then open contracts with their workers, then ready tasks."""
        session = self.session
        # A worker may see that another is in trouble, but not what that one said.
        is_worker = session.worker is not None
        return collect(
            session.world,
            session.repo,
            limit,
            hide_workers_words=is_worker,
            ask_forge=not is_worker,
        )
