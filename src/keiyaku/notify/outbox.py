"""Sending letters. Each channel has a thread of its own, so none waits for another."""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import partial

from msgspec import Struct

from keiyaku.errors import KeiyakuError
from keiyaku.notify import ledger
from keiyaku.notify.channels import Channel
from keiyaku.notify.ledger import Ledger, Letter, Notice
from keiyaku.system.threads import in_background
from keiyaku.world import World

# After these, about an hour in all, a channel is left until the next notice or the next notifier.
RETRY_SECONDS = (2, 10, 30, 60, 120, 300, 600, 900, 1800)
# Letters keep their order, until one has failed this often. It may be what the channel chokes on.
FAILURES_IN_ORDER = 3


class Route(Struct):
    channel: Channel
    sending: Future[None] | None = None
    failed_rounds: int = 0
    due: float = 0


class Outbox:
    def __init__(self, world: World, kept: Ledger) -> None:
        self._world = world
        self._ledger = kept
        self._lock = threading.RLock()
        self._routes: dict[str, Route] = {}

    def use(self, channels: Mapping[str, Channel]) -> None:
        """What waits for a channel that is gone goes to the new ones, which may be its mending."""
        with self._lock:
            for key, channel in channels.items():
                route = self._routes.setdefault(key, Route(channel))
                if route.channel != channel:
                    route.channel = channel
                    route.failed_rounds = 0
                    route.due = 0
            self._routes = {key: self._routes[key] for key in channels}
            kept = self._ledger
            if kept.channels == list(channels):
                return
            orphans = [letter.notice for letter in kept.outbox if letter.channel not in channels]
            kept.outbox = [letter for letter in kept.outbox if letter.channel in channels]
            for key in channels.keys() - kept.channels:
                kept.outbox += [Letter(key, notice) for notice in dict.fromkeys(orphans)]
            kept.channels = list(channels)
            ledger.write(self._world, kept)

    def post(self, notices: Iterable[Notice], cursor: str, told: dict[str, list[str]]) -> None:
        with self._lock:
            for notice in notices:
                for key, route in self._routes.items():
                    self._ledger.outbox.append(Letter(key, notice))
                    route.failed_rounds = 0
                    route.due = 0
            self._ledger.cursor = cursor
            self._ledger.told = told
            ledger.write(self._world, self._ledger)

    def send_what_is_due(self) -> bool:
        """Returns whether anything is being sent, or will be tried again."""
        is_busy = False
        with self._lock:
            for key, route in self._routes.items():
                if route.sending and not route.sending.done():
                    is_busy = True
                    continue
                if route.sending:
                    route.sending.result()  # A ledger that cannot be written ends the process.
                letters = [letter for letter in self._ledger.outbox if letter.channel == key]
                if not letters or route.failed_rounds > len(RETRY_SECONDS):
                    continue
                is_busy = True
                if route.due <= time.monotonic():
                    route.sending = in_background(partial(self._send, route, letters))
        return is_busy

    def close(self) -> None:
        """From now on, a send that is still under way does not write the ledger."""
        with self._lock:
            self._routes = {}

    def _send(self, route: Route, letters: list[Letter]) -> None:
        has_failed = False
        for letter in letters:
            error = _try(route.channel, letter.notice)
            with self._lock:
                if self._routes.get(letter.channel) is not route:
                    return
                if error:
                    letter.failures += 1
                    letter.error = error
                else:
                    self._ledger.outbox.remove(letter)
                ledger.write(self._world, self._ledger)
            if error:
                has_failed = True
                if letter.failures < FAILURES_IN_ORDER:
                    break
        if has_failed:
            with self._lock:
                wait = RETRY_SECONDS[min(route.failed_rounds, len(RETRY_SECONDS) - 1)]
                route.due = time.monotonic() + wait
                route.failed_rounds += 1


def _try(channel: Channel, notice: Notice) -> str:
    """Why it was not sent, or nothing."""
    try:
        channel.send(notice)
    except KeiyakuError as error:
        return "; ".join(filter(None, [error.message, error.hint]))
    except Exception as error:  # A library's message may quote the URL.
        return f"it failed with {type(error).__name__}"
    return ""
