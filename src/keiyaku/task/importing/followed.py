"""The labels that a World follows, and the issues that it has ever imported.

They are kept with the World's private state, so a clone cannot make a watch take anything.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.forge.address import of_link
from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.task.model import FollowedLabel
from keiyaku.world import World


class Followed(Struct):
    labels: list[FollowedLabel] = []
    taken: set[str] = set()  # A watch passes these by, so a task that is deleted stays away.


def read(world: World) -> Followed:
    path = world.state / "followed.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Followed)
    except FileNotFoundError:
        return Followed()
    except msgspec.DecodeError as error:
        hint = "delete it, and import each label again"
        raise Refused("malformed", f"{path} is damaged: {error}", hint) from error


def give_up(world: World, label: str, repository: str | None) -> list[FollowedLabel]:
    """Stop following a label, and return where it was followed."""
    with editing(world) as followed:
        gone = [each for each in followed.labels if each.label == label]
        if repository:
            url = of_link(repository)[0].url.lower()
            gone = [each for each in gone if each.repository.lower() == url]
        if not gone:
            hint = "list those that are with: keiyaku task followed"
            raise Refused("not-followed", f"the label {label} is not followed", hint)
        followed.labels = [each for each in followed.labels if each not in gone]
    return gone


@contextmanager
def editing(world: World) -> Iterator[Followed]:
    """Its lock is taken before that of the tasks."""
    with Lock(world.state / "followed.lock"):
        followed = read(world)
        yield followed
        write_atomically(world.state / "followed.json", msgspec.json.encode(followed))
