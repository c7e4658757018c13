"""The observers' process: `python -m keiyaku.processes.observer LOCK_FD WORLD...`.

It hands each new event to every installed observer, and lives only while there are new events.
"""

import sys
import traceback
from importlib.metadata import EntryPoint, entry_points

from keiyaku.board import events
from keiyaku.board.events import START, WorldEvent
from keiyaku.system import background
from keiyaku.system.files import write_atomically
from keiyaku.system.threads import in_background
from keiyaku.world import OBSERVERS, World

OBSERVER_SECONDS = 10
LINGER_SECONDS = 1


class Observers:
    def __init__(self, world: World) -> None:
        self._world = world
        self._observers = list(entry_points(group=OBSERVERS))
        self._cursor_file = world.observers_lock.with_name("cursor")

    def catch_up(self) -> None:
        while found := events.wait_for(self._world, self._world, self._cursor(), LINGER_SECONDS):
            for event in found:
                # One that hangs is left out from then on, so that it cannot hold up the others.
                self._observers = [each for each in self._observers if _returns(each, event)]
                write_atomically(self._cursor_file, event.cursor.encode())

    def is_behind(self) -> bool:
        return bool(events.after(self._world, self._world, self._cursor()))

    def _cursor(self) -> str:
        if not self._cursor_file.exists():
            return START
        return self._cursor_file.read_text()


def _returns(observer: EntryPoint, event: WorldEvent) -> bool:
    """Call the observer, and say whether it came back in time. Its errors go to the log."""
    try:
        error = in_background(lambda: observer.load()(event)).exception(OBSERVER_SECONDS)
    except TimeoutError:
        return False
    if error:
        traceback.print_exception(error)
    return True


def main(lock_fd: str, *where: str) -> None:
    world = World.from_arguments(*where)
    observers = Observers(world)
    lock = background.take_over(world.observers_lock, lock_fd)
    background.work_until_idle(lock, observers.catch_up, observers.is_behind)


if __name__ == "__main__":
    main(*sys.argv[1:])
