"""The operations that look at a whole World."""

from keiyaku.api.operation import DEFAULT_ROWS, Operations, operation
from keiyaku.board.collect import collect
from keiyaku.board.model import Board


class Boards(Operations):
    @operation("board.status", needs=None, reads=True)
    def status(self, *, limit: int = DEFAULT_ROWS, rescan: bool = True) -> Board:
        """What needs attention, then open contracts with their workers, then ready tasks.

        `rescan` looks for task files that were edited by hand. Whoever is also waiting for events
        can spare that time, since the wait looks for them too.
        """
        session = self.session
        # A worker may see that another is in trouble, but not what that one said.
        is_worker = session.worker is not None
        return collect(
            session.world,
            session.repo,
            limit,
            hide_workers_words=is_worker,
            ask_forge=not is_worker,
            rescan=rescan,
        )
