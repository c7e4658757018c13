"""The operations that look at a whole World."""

import os

from msgspec.structs import replace

from keiyaku.api.operation import DEFAULT_ROWS, Operations, operation
from keiyaku.board.collect import collect
from keiyaku.board.model import Board
from keiyaku.world import World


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
        board = collect(
            session.world,
            session.repo,
            limit,
            hide_workers_words=is_worker,
            ask_forge=not is_worker,
            rescan=rescan,
        )
        if is_worker:  # The user's own file is hidden from it.
            return board
        return replace(board, ignored_settings=_ignored_settings(session.repo))


def _ignored_settings(world: World) -> tuple[str, ...]:
    folders = (world.home, world.root / ".keiyaku")
    if not any(os.path.exists(folder / "settings.json") for folder in folders):
        return ()
    from keiyaku import settings  # Without a file, `status` starts sooner by not loading it.

    return tuple(settings.notes_on_ignored(world))
