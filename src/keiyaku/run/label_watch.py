"""Under `run --ready --watch`, the new issues of each followed label become tasks.

It has a thread of its own, so that a slow forge holds up nothing. A new task rings the bell.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from keiyaku.api.operation import Session
from keiyaku.errors import KeiyakuError
from keiyaku.forge import registry
from keiyaku.forge.address import of_link
from keiyaku.forge.model import Address, Forge, Unavailable
from keiyaku.system.threads import in_background
from keiyaku.task.importing import followed, issues
from keiyaku.task.model import FollowedLabel
from keiyaku.task.store import TaskStore

LOOK_SECONDS = 0.5  # How soon a label that is followed meanwhile, or is due, is noticed.
AFTER_FAULT_SECONDS = 60  # The wait when not even the settings can be read.


class LabelWatch:
    def __init__(self, session: Session) -> None:
        self._world = session.world
        self._progress = session.progress
        self._tasks = TaskStore(session.world)
        self._forges: dict[Address, Forge] = {}
        self._due: dict[FollowedLabel, float] = {}
        self._away_until: dict[str, float] = {}  # By host, since a rate limit is the whole host's.
        self._troubles: dict[str, str] = {}  # Each kind is told once, and not at every look.

    def look(self, now: float) -> None:
        """Ask for the issues of each label that is due. `now` is in seconds, on any clock."""
        try:
            labels = followed.read(self._world).labels
        except (KeiyakuError, OSError) as error:
            self._complain("the followed labels", error)
            return
        for label in labels:
            if now < self._due.get(label, now):
                continue
            subject = f"the label {label.label} of {label.repository}"
            self._due[label] = now + AFTER_FAULT_SECONDS
            try:
                self._poll(label, subject, now)
            except (KeiyakuError, OSError) as error:
                self._forges.clear()  # The user may mend a token or a setting.
                self._complain(subject, error)

    def _poll(self, label: FollowedLabel, subject: str, now: float) -> None:
        address, _ = of_link(label.repository)
        if now < self._away_until.get(address.host, now):
            self._due[label] = self._away_until[address.host]
            return
        self._due[label] = now + registry.poll_seconds(self._world, address)
        began = time.monotonic()
        try:
            if address not in self._forges:
                self._forges[address] = registry.connect(self._world, address)
            imported = issues.take_new(self._world, self._tasks, self._forges[address], label)
        except Unavailable as outage:
            answered = now + time.monotonic() - began
            self._away_until[address.host] = answered + outage.retry_seconds
            raise
        if self._troubles.pop(subject, None):
            self._progress(f"{subject} can be read again")
        for task in imported.added:
            self._progress(f"imported {task.source} as {task.id}")

    def _complain(self, subject: str, error: KeiyakuError | OSError) -> None:
        kind = getattr(error, "code", "os")
        if self._troubles.get(subject) != kind:
            self._progress(f"cannot read {subject}, and will try again: {error}")
        self._troubles[subject] = kind


@contextmanager
def following(session: Session) -> Iterator[None]:
    """A worker's run follows nothing, since that would use the user's tokens."""
    ended = threading.Event()

    def follow() -> None:
        watch = LabelWatch(session)
        while not ended.is_set():
            watch.look(time.monotonic())
            ended.wait(LOOK_SECONDS)

    def tell_of_crash(crash: BaseException | None) -> None:
        if crash:
            session.progress(f"labels are no longer followed: {crash!r}")

    if not session.worker:
        in_background(follow).add_done_callback(lambda done: tell_of_crash(done.exception()))
    try:
        yield
    finally:
        ended.set()
