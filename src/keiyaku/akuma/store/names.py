"""From what a user types to the workers that they mean."""

import re
from fnmatch import fnmatchcase

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused, Usage, did_you_mean
from keiyaku.system.text import storable
from keiyaku.world import World


def alias(typed: str) -> str:
    if not re.fullmatch(r"@?\w[\w.-]{0,63}", typed):
        hint = "use up to 64 letters, digits, dots and hyphens, such as @scout"
        raise Refused("bad-alias", f"{typed!r} cannot be an alias", hint)
    return "@" + typed.removeprefix("@")


def contract_id(typed: str) -> str:
    return "kei/" + typed.removeprefix("@").removeprefix("kei/")


def lookup(store: WorkerStore, name: str) -> Worker | None:
    """By id, by alias, or by the eight digits that end an id."""
    return store.worker_named(storable(name).removeprefix("@"))


def one(store: WorkerStore, name: str) -> Worker:
    """Like `lookup`, but an unknown name is refused."""
    found = lookup(store, name)
    if found:
        return found
    known = []
    for worker in store.all_workers():
        known.append(worker.id)
        if worker.alias:
            known.append(worker.alias)
    hint = did_you_mean(name, known) or "list them with: keiyaku ls aku/"
    raise Refused("unknown-akuma", f"there is no worker {name}", hint)


def matching(store: WorkerStore, pattern: str, repo: World) -> list[Worker]:
    """By glob, by a prefix such as `aku/claude`, or by the contract in `repo` that they work on."""
    contracts = (pattern, f"kei/{pattern.removeprefix('@')}")
    found = []
    for worker in store.all_workers():
        if store.contract_in(worker, repo) in contracts or _fits_glob(worker, pattern):
            found.append(worker)
    return found


def _fits_glob(worker: Worker, pattern: str) -> bool:
    as_prefix = f"{pattern.rstrip('/')}/*"
    for name in (worker.id, worker.alias or ""):
        if fnmatchcase(name, pattern) or fnmatchcase(name, as_prefix):
            return True
    return False


def several(store: WorkerStore, names: list[str], repo: World) -> list[str]:
    """The ids of all the workers that the names mean. A name that means none is refused."""
    found = []
    for name in names:
        exact = lookup(store, name)
        if exact:
            found.append(exact)
        else:
            found += matching(store, name, repo) or [one(store, name)]
    return list(dict.fromkeys(worker.id for worker in found))


def turn_number(typed: str) -> int:
    found = re.fullmatch(r"(?:turn/)?(\d{1,9})", typed)
    if not found:
        raise Usage("usage", f"{typed!r} is not a turn such as turn/3")
    return int(found[1])
