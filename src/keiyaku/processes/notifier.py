"""The notifier's process: `python -m keiyaku.processes.notifier LOCK_FD WORLD...`.

It lives while there are new events, letters to send, or runs and workers that could die unheard.
"""

import sys
import time

from keiyaku import notices, settings
from keiyaku.board import events
from keiyaku.notify import channels, ledger
from keiyaku.notify.channels import Channel
from keiyaku.notify.ledger import Ledger
from keiyaku.notify.outbox import Outbox
from keiyaku.system import background
from keiyaku.system.bell import Listener
from keiyaku.system.units import format_time
from keiyaku.world import World

# Reading the board is not free, so events that come close together share one look.
TICK_SECONDS = 0.5
LIVE_LOOK_SECONDS = 10


class Notifier:
    def __init__(self, world: World) -> None:
        self._world = world
        self._cursor: str | None = None  # None while notifications are off.

    def work(self) -> None:
        self._cursor = None
        if self._channels():
            with Listener(self._world.bell) as bell:
                self._watch(bell)
        if not self._channels():
            # What happens from now on will be history, if they are turned on again.
            ledger.forget(self._world)
            self._cursor = None

    def is_behind(self) -> bool:
        if self._cursor is None:
            return bool(self._channels())
        return bool(events.after(self._world, self._world, self._cursor, limit=1))

    def _watch(self, bell: Listener) -> None:
        world = self._world
        kept = ledger.read(world)
        if kept is None:
            last = notices.look(world, events.START, {}, since=self._turned_on_at())
            kept = Ledger(last.cursor, last.told)
        else:
            last = notices.look(world, kept.cursor, kept.told)
        outbox = Outbox(world, kept)
        try:
            outbox.use(self._channels())
            outbox.post(last.notices, last.cursor, last.told)
            self._keep_up(outbox, last, bell)
        finally:
            outbox.close()

    def _keep_up(self, outbox: Outbox, last: notices.Look, bell: Listener) -> None:
        looked_at = time.monotonic()
        self._cursor = last.cursor
        while True:
            is_sending = outbox.send_what_is_due()
            time.sleep(TICK_SECONDS)
            now_set = self._channels()
            if not now_set:
                return
            outbox.use(now_set)
            is_due = last.is_live and time.monotonic() - looked_at > LIVE_LOOK_SECONDS
            if last.is_unsettled or is_due or (bell.wait(0) and self.is_behind()):
                before = last
                last = notices.look(self._world, last.cursor, last.told)
                looked_at = time.monotonic()
                self._cursor = last.cursor
                if last != before:
                    outbox.post(last.notices, last.cursor, last.told)
            elif not is_sending and not last.is_live:
                return

    def _channels(self) -> dict[str, Channel]:
        if not self._world.notifier_lock.exists():  # The World was removed.
            return {}
        return channels.of(settings.notify(self._world), self._world.home)

    def _turned_on_at(self) -> str:
        """The event that started this process came before it did, and is no history."""
        path = self._world.home / "settings.json"
        return format_time(max(path.stat().st_ctime, path.lstat().st_ctime))


def main(lock_fd: str, *where: str) -> None:
    world = World.from_arguments(*where)
    notifier = Notifier(world)
    lock = background.take_over(world.notifier_lock, lock_fd)
    background.work_until_idle(lock, notifier.work, notifier.is_behind)


if __name__ == "__main__":
    main(*sys.argv[1:])
