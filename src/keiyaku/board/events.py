"""Every change in a World, as one stream.

Contracts, workers, tasks and runs each number their own changes. A cursor is four numbers, in that
order, and each says how far that record has been read. The last is left out while it is 0.
"""

import heapq
import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views import history
from keiyaku.errors import Usage
from keiyaku.run_store import RunStore
from keiyaku.system.bell import Listener
from keiyaku.system.units import Deadline, format_time
from keiyaku.task.store import TaskStore
from keiyaku.world import World

START = "0.0.0"
PAGE = 500
HAND_EDIT_SECONDS = 2  # An editor wakes no listener, so task files are looked at this often.

# Where each record's number stands in a cursor.
CONTRACTS = 0
WORKERS = 1
TASKS = 2
RUNS = 3


class WorldEvent(Struct, frozen=True):
    cursor: str  # Reading from here resumes just after this event.
    at: str
    id: str
    kind: str
    detail: str


class _Change(Struct, frozen=True, order=True):
    """A change as one record holds it. Changes sort by these fields, so by their time first."""

    at: float
    record: int
    number: int
    id: str
    kind: str
    detail: str


def after(repo: World, world: World, cursor: str, limit: int = PAGE) -> list[WorldEvent]:
    if not re.fullmatch(r"\d{1,18}(\.\d{1,18}){2,3}", cursor):
        raise Usage("usage", f"{cursor!r} is not a cursor", "give the `cursor` of an event")
    place = [int(number) for number in f"{cursor}.0".split(".")][: RUNS + 1]
    changes = heapq.merge(
        _of_contracts(repo, place[CONTRACTS], limit),
        _of_workers(world, place[WORKERS], limit),
        _of_tasks(world, place[TASKS], limit),
        _of_runs(world, place[RUNS], limit),
    )
    events = []
    for change in islice(changes, limit):
        place[change.record] = change.number
        cursor = ".".join(str(number) for number in place).removesuffix(".0")
        events.append(
            WorldEvent(cursor, format_time(change.at), change.id, change.kind, change.detail)
        )
    return events


def wait_for(
    repo: World, world: World, cursor: str, timeout: float | None, limit: int = PAGE
) -> list[WorldEvent]:
    """Like `after`, but if there is no event yet, wait up to `timeout` seconds for one."""
    if timeout == 0:
        return after(repo, world, cursor, limit)
    deadline = Deadline(timeout)
    with Listener(world.bell) as listener:
        while True:
            events = after(repo, world, cursor, limit)
            if events or deadline.passed:
                return events
            listener.wait(deadline.left(HAND_EDIT_SECONDS))


def _of_contracts(world: World, last_read: int, limit: int) -> Iterator[_Change]:
    if not world.git_dir:
        return
    for number, id, entry in Repository(world).journal.since(last_read, limit):
        kind = f"contract.{entry.__struct_config__.tag}"
        yield _Change(entry.at, CONTRACTS, number, id, kind, history.summary(entry))


def _of_workers(world: World, last_read: int, limit: int) -> Iterator[_Change]:
    for change in WorkerStore(world).changes_after(last_read, limit):
        kind = f"akuma.{change.kind}"
        yield _Change(change.at, WORKERS, change.number, change.worker, kind, change.detail)


def _of_tasks(world: World, last_read: int, limit: int) -> Iterator[_Change]:
    store = TaskStore(world)
    store.refresh()
    for change in store.changes(after=last_read, limit=limit):
        kind = f"task.{change.kind}"
        yield _Change(change.at, TASKS, change.number, change.id, kind, change.state or "")


def _of_runs(world: World, last_read: int, limit: int) -> Iterator[_Change]:
    for change in RunStore(world).changes(last_read, limit):
        kind = f"run.{change.kind}"
        yield _Change(change.at, RUNS, change.number, change.run, kind, change.detail)
