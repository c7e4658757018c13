"""From what a user types to the workers that they mean."""

import re
from fnmatch import fnmatchcase

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store.database import Store
from keiyaku.errors import Refused, Usage, did_you_mean
from keiyaku.system.text import storable


def alias(typed: str) -> str:
    if not re.fullmatch(r"@?\w[\w.-]{0,63}", typed):
        hint = "use up to 64 letters, digits, dots and hyphens, such as @scout"
        raise Refused("bad-alias", f"{typed!r} cannot be an alias", hint)
    return "@" + typed.removeprefix("@")


def lookup(store: Store, name: str) -> Worker | None:
    """By id, by alias, or by the eight digits that end an id."""
    slug = storable(name).removeprefix("@")
    found = store.workers("id = ? OR alias = ?", slug, f"@{slug}")
    return next(iter(found or store.workers("substr(id, -9) = ?", f"/{slug}")), None)


def one(store: Store, name: str) -> Worker:
    if worker := lookup(store, name):
        return worker
    known = [known for worker in store.workers() for known in (worker.id, worker.alias) if known]
    hint = did_you_mean(name, known) or "keiyaku ls aku/ lists them"
    raise Refused("unknown-akuma", f"there is no worker {name}", hint)


def matching(store: Store, pattern: str) -> list[Worker]:
    """By glob, by a prefix such as `aku/claude`, or by the contract that they work on."""
    patterns = (pattern, f"{pattern.rstrip('/')}/*")
    return [
        worker
        for worker in store.workers()
        if worker.birth.contract in (pattern, f"kei/{pattern.removeprefix('@')}")
        or any(fnmatchcase(name, p) for p in patterns for name in (worker.id, worker.alias or ""))
    ]


def several(store: Store, names: list[str]) -> list[str]:
    found = []
    for name in names:
        exact = lookup(store, name)
        found += [exact] if exact else matching(store, name) or [one(store, name)]
    return list(dict.fromkeys(worker.id for worker in found))


def turn_number(typed: str) -> int:
    if not (found := re.fullmatch(r"(?:turn/)?(\d{1,9})", typed)):
        raise Usage("usage", f"{typed!r} is not a turn such as turn/3")
    return int(found[1])
