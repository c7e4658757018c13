"""Where in the user's home the consent for one repository is kept.

A World's name will not do for this. The name is read from the repository, and an archive that
comes with its `.git` can claim any name. So the directory is named after three things: a random
token in the World's state, which no stranger can guess, and the inodes of the checkout and of
git's directory, which a rename keeps and a copy does not. The token is also what tells a
repository from a later one that is given the same inodes.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from keiyaku.errors import Refused
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.text import parse_json, read_file
from keiyaku.world import World

Record = TypeVar("Record")

# A repository has one token for each Keiyaku home that has given consent to it.
MOST_TOKENS = 32


def locate(world: World, name: str) -> Path | None:
    """The file called `name` of this repository's consent, if there is one."""
    directory = _directory(world)
    if directory and (directory / name).exists():
        return directory / name
    return None


def read(world: World, name: str, kind: type[Record]) -> Record:
    path = locate(world, name)
    if not path:
        return kind()
    try:
        return msgspec.convert(parse_json(read_file(path), str(path)), kind)
    except (Refused, msgspec.ValidationError) as error:
        message = f"{path} is damaged: {error}"
        raise Refused("bad-settings", message, "remove it, and give your consent again") from error


def write(world: World, name: str, record: object) -> None:
    """The caller holds `locked`."""
    directory = _directory(world) or _make_directory(world)
    text = json.dumps(msgspec.to_builtins(record), indent=2)
    write_atomically(directory / name, f"{text}\n".encode(), 0o600)


def forget(world: World) -> None:
    """For a World that is about to be removed."""
    directory = _directory(world)
    if directory:
        remove_tree(directory)


@contextmanager
def locked(world: World) -> Iterator[None]:
    """Held from reading a record to writing it, so that two commands lose nothing."""
    _all_consent(world).mkdir(mode=0o700, parents=True, exist_ok=True)
    with Lock(_all_consent(world) / "lock"):
        yield


def _all_consent(world: World) -> Path:
    return world.home / "consent"


def _directory(world: World) -> Path | None:
    for token in _tokens(world):
        directory = _directory_for(world, token)
        if directory.is_dir():
            return directory
    return None


def _make_directory(world: World) -> Path:
    # A token that is there already may be a stranger's choice, so it is never used anew.
    token = os.urandom(16).hex()
    tokens = [token, *_tokens(world)]
    world.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(_token_file(world), "\n".join(tokens).encode(), 0o600)
    directory = _directory_for(world, token)
    directory.mkdir(mode=0o700, parents=True)
    return directory


def _directory_for(world: World, token: str) -> Path:
    # The device's number is left out, since some file systems get a new one at each boot.
    checkout = world.root.stat().st_ino
    git_dir = (world.git_dir or world.root).stat().st_ino
    return _all_consent(world) / f"{token}-{checkout}-{git_dir}"


def _token_file(world: World) -> Path:
    return world.state / "consent-tokens"


def _tokens(world: World) -> list[str]:
    path = _token_file(world)
    if os.path.islink(path) or not os.path.isfile(path):
        return []
    with path.open("rb") as file:
        text = file.read(4096).decode(errors="replace")
    return re.findall(r"[0-9a-f]{32}", text)[:MOST_TOKENS]
