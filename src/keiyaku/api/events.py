"""The stream of changes, for callers and for observers."""

import sys
import traceback
from collections.abc import Callable

from keiyaku.api.operation import Listing, Operations, operation
from keiyaku.flow import events
from keiyaku.flow.events import START, Event
from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.threads import in_background
from keiyaku.world import OBSERVERS, World

OBSERVER_SECONDS = 10
LINGER_SECONDS = 1


class Events(Operations):
    @operation("events.read", needs=None)
    def read(
        self, cursor: str = START, *, wait: float | None = 0, limit: int = events.PAGE
    ) -> Listing[Event]:
        """The next changes after a cursor. If there is none, `wait` that many seconds for one."""
        found = events.wait_for(self.session.repo, self.session.world, cursor, wait, limit)
        return Listing(found, len(found))


def observe(world: World, lock: Lock) -> None:
    """Hand each new event to every observer, in a process that lives only while there are some."""
    from importlib.metadata import entry_points

    observers = [lambda event, e=entry: e.load()(event) for entry in entry_points(group=OBSERVERS)]
    mark = lock.path.with_name("cursor")
    cursor = mark.read_text() if mark.exists() else START
    while True:
        for event in (found := events.wait_for(world, world, cursor, LINGER_SECONDS)):
            observers = [observer for observer in observers if _returns(observer, event)]
            write_atomically(mark, (cursor := event.cursor).encode())
        if not found:
            lock.release()  # Whoever found it held just now started no other, so look once more.
            if not events.after(world, world, cursor) or not lock.try_acquire():
                return
            cursor = mark.read_text() if mark.exists() else START


def _returns(observer: Callable[[Event], object], event: Event) -> bool:
    try:
        error = in_background(lambda: observer(event)).exception(OBSERVER_SECONDS)
    except TimeoutError:
        return False
    if error:
        traceback.print_exception(error)
    return True


if __name__ == "__main__":
    watched = World.from_arguments(*sys.argv[2:])
    observe(watched, Lock(watched.observers_lock, int(sys.argv[1])))
