"""Telling open pages what has changed. One thread reads the World's events for all of them."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from keiyaku.api.events import Events
from keiyaku.api.operation import Session
from keiyaku.board.events import HAND_EDIT_SECONDS, START
from keiyaku.system.crashes import as_ours

BURST_SECONDS = 0.2  # Changes that come within this time are told together.
RETRY_SECONDS = 10
PAGE = 5000  # The first read goes through the whole history.
KEPT_BURSTS = 100
MOST_IDS = 200
EVERYTHING = "*"


class Feed:
    """Bursts of changes are numbered, and a page asks for those after the last that it saw."""

    def __init__(self, session: Session) -> None:
        self.version = 0
        self.is_reading = False  # While it is, it keeps the index of tasks up to date.
        self._session = session
        self._bursts: deque[set[str]] = deque(maxlen=KEPT_BURSTS)
        self._lock = threading.Lock()
        self._closed = False

    def start(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def publish(self, ids: set[str]) -> None:
        if len(ids) > MOST_IDS:
            ids = {EVERYTHING}
        with self._lock:
            self._bursts.append(ids)
            self.version += 1

    def since(self, seen: int) -> tuple[int, list[str]]:
        """The newest version, and the ids that have changed after the version `seen`."""
        with self._lock:
            missed = self.version - seen
            if not 0 <= missed <= len(self._bursts):
                return self.version, [EVERYTHING]
            bursts = list(self._bursts)[len(self._bursts) - missed :]
            return self.version, sorted(set().union(*bursts))

    async def stream(self, request: Request) -> Response:
        try:
            seen = int(request.query_params.get("seen", ""))
        except ValueError:
            seen = -1
        return StreamingResponse(self._messages(seen), media_type="text/event-stream")

    async def _messages(self, seen: int) -> AsyncIterator[str]:
        yield ": open\n\n"
        while not self._closed:
            if seen != self.version:
                seen, ids = self.since(seen)
                yield f"id: {seen}\ndata: {json.dumps(ids)}\n\n"
            await asyncio.sleep(BURST_SECONDS)

    def _read(self) -> None:
        # To read events would make a World of a directory that is none.
        world = self._session.world
        while not world.git_dir and not world.project.exists():
            time.sleep(HAND_EDIT_SECONDS)
        events = Events(self._session)
        cursor = START
        trouble = ""
        while not self._closed:
            try:
                rows = events.read(cursor, wait=None, limit=PAGE).rows
            except Exception as error:
                self.is_reading = False
                # A store that cannot be read may be mended, and the pages say what is wrong.
                if repr(error) != trouble:
                    trouble = repr(error)
                    self._session.progress(f"the pages are not live for now: {as_ours(error)}")
                    self.publish({EVERYTHING})
                time.sleep(RETRY_SECONDS)
                continue
            self.is_reading = True
            trouble = ""
            cursor = rows[-1].cursor
            self.publish({row.id for row in rows})
            time.sleep(BURST_SECONDS)
