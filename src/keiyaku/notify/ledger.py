"""What has been told, and what is still to be sent. Only the notifier writes it."""

import msgspec
from msgspec import Struct

from keiyaku.errors import Fault
from keiyaku.system.files import write_atomically
from keiyaku.world import World


class Notice(Struct, frozen=True):
    """One notification, as a command gets it."""

    key: str  # The same each time that it is sent.
    at: str
    id: str
    kind: str
    message: str
    next: str
    world: str


class Letter(Struct):
    """A notice on its way through one channel."""

    channel: str
    notice: Notice
    failures: int = 0
    error: str = ""


class Ledger(Struct):
    cursor: str  # How far the events have been read.
    told: dict[str, list[str]] = {}  # For a contract or a worker, the kinds of need.
    channels: list[str] = []
    outbox: list[Letter] = []


def read(world: World) -> Ledger | None:
    path = world.notifier_ledger
    try:
        return msgspec.json.decode(path.read_bytes(), type=Ledger)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise Fault("unreadable", f"{path} is damaged: {error}", "delete it") from error


def write(world: World, ledger: Ledger) -> None:
    """One write both notes an event as read and keeps its letters, so a kill cannot part them."""
    write_atomically(world.notifier_ledger, msgspec.json.encode(ledger), 0o600)


def forget(world: World) -> None:
    world.notifier_ledger.unlink(missing_ok=True)
