"""What `keiyaku trust` has accepted from one project's files.

A cloned project is a stranger's text. Each thing that its files ask for is accepted by itself,
and for its content, so a change to it needs trust again and an edit elsewhere does not.
"""

import json
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from keiyaku.consent import store
from keiyaku.system.digests import digest
from keiyaku.world import World

FILE = "trusted.json"
HOW_TO_TRUST = "if you agree with what the project's files ask for, run `keiyaku trust`"


class TrustRequest(Struct, frozen=True):
    """One thing that a project's file asks for."""

    file: str  # Relative to the main checkout, so that trust follows a renamed repository.
    name: str
    value: Any
    # Why it does not count without trust. This is empty if it is harmless as the user's own
    # settings now stand, and is accepted only in case those change.
    risk: str = ""

    @property
    def subject(self) -> str:
        return f"{self.file} {self.name}"

    @property
    def fingerprint(self) -> str:
        return digest(json.dumps(self.value, sort_keys=True))


class Trusted(Struct, frozen=True):
    fingerprints: dict[str, str] = {}  # By the subject of the request.

    def covers(self, request: TrustRequest) -> bool:
        known = self.fingerprints.get(request.subject)
        return known is not None and known == request.fingerprint


def read(world: World) -> Trusted:
    return store.read(world, FILE, Trusted)


def waiting(world: World, requests: Iterable[TrustRequest]) -> list[TrustRequest]:
    """Those of the requests that need trust and do not have it."""
    risky = [request for request in requests if request.risk]
    if not risky:
        return []
    trusted = read(world)
    return [request for request in risky if not trusted.covers(request)]


def accept(world: World, requests: Iterable[TrustRequest]) -> None:
    added = {request.subject: request.fingerprint for request in requests}
    if not added:
        return
    with store.locked(world):
        store.write(world, FILE, Trusted(read(world).fingerprints | added))


def revoke(world: World) -> bool:
    """Returns whether anything was trusted."""
    path = store.locate(world, FILE)
    if not path:
        return False
    with store.locked(world):
        path.unlink(missing_ok=True)
    return True


def inert(value: object) -> str:
    """A stranger's text on one line of ASCII, where nothing can hide or pass for our own words."""
    return json.dumps(value).replace("\x7f", "\\u007f")


def inert_name(name: str) -> str:
    return inert(name)[1:-1]
