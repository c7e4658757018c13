"""Every change in a World, as one stream. A cursor is a place in each pillar's own record."""

import re
from collections.abc import Iterator
from heapq import merge

from msgspec import Struct

from keiyaku.akuma.store.database import Store
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views import history
from keiyaku.errors import Usage
from keiyaku.system.bell import Listener
from keiyaku.system.units import Deadline, format_time
from keiyaku.task.index import Index
from keiyaku.world import World

START = "0.0.0"
PAGE = 500
HAND_EDIT_SECONDS = 2  # An editor rings no bell.

Change = tuple[float, int, int, str, str, str]  # When, pillar, number, id, kind, detail.


class Event(Struct, frozen=True):
    cursor: str  # Resumes just after this event.
    at: str
    id: str
    kind: str
    detail: str


def after(repo: World, world: World, cursor: str, limit: int = PAGE) -> list[Event]:
    if not re.fullmatch(r"\d{1,18}\.\d{1,18}\.\d{1,18}", cursor):
        raise Usage("usage", f"{cursor!r} is not a cursor", "give the `cursor` of an event")
    place = [int(number) for number in cursor.split(".")]
    sources = (
        _contracts(repo, place[0], limit),
        _workers(world, place[1], limit),
        _tasks(world, place[2], limit),
    )
    events = []
    for at, pillar, number, id, kind, detail in list(merge(*sources))[:limit]:
        place[pillar] = number
        events.append(Event(".".join(map(str, place)), format_time(at), id, kind, detail))
    return events


def wait_for(
    repo: World, world: World, cursor: str, timeout: float | None, limit: int = PAGE
) -> list[Event]:
    if timeout == 0:
        return after(repo, world, cursor, limit)
    deadline = Deadline(timeout)
    with Listener(world.bell) as changes:
        while not (events := after(repo, world, cursor, limit)) and not deadline.passed:
            changes.wait(deadline.left(HAND_EDIT_SECONDS))
    return events


def _contracts(world: World, number: int, limit: int) -> Iterator[Change]:
    for at, id, entry in Repository(world).journal.since(number, limit) if world.git_dir else ():
        yield entry.at, 0, at, id, f"contract.{entry.__struct_config__.tag}", history.summary(entry)


def _workers(world: World, number: int, limit: int) -> Iterator[Change]:
    sql = "SELECT at, number, worker, kind, detail FROM changes WHERE number > ? ORDER BY 2 LIMIT ?"
    for at, own, worker, kind, detail in Store(world).db.query(sql, number, limit):
        yield at, 1, own, worker, f"akuma.{kind}", detail


def _tasks(world: World, number: int, limit: int) -> Iterator[Change]:
    index = Index(world)
    index.refresh()
    sql = "SELECT number, id, kind, state FROM changes WHERE number > ? ORDER BY 1 LIMIT ?"
    for own, id, kind, state in index.query(sql, number, limit):
        yield own / 1e6, 2, own, id, f"task.{kind}", state or ""
