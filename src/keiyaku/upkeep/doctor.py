"""What is wrong with this machine or this World, and the fix. It changes nothing."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from shlex import quote
from typing import Literal

from msgspec import Struct

from keiyaku import run_store, settings
from keiyaku.akuma.create import archetypes
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store import schema
from keiyaku.checks.workspaces import disk
from keiyaku.consent import trust
from keiyaku.contract.record import journal
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.git import relink
from keiyaku.git.commits import resolve
from keiyaku.git.run import Git
from keiyaku.sandbox import modes
from keiyaku.sandbox.backends import registry as backends
from keiyaku.system import bell, db
from keiyaku.system.text import counted
from keiyaku.upkeep import forges, notifications, orphans
from keiyaku.world import Address, World

OLDEST_GIT = (2, 39)
CURRENT_FORMATS = {
    "contracts.sqlite": len(journal.MIGRATIONS),
    run_store.FILE: len(run_store.MIGRATIONS),
    "akuma.sqlite": len(schema.MIGRATIONS),
}


class Diagnosis(Struct, frozen=True):
    subject: str
    status: Literal["ok", "note", "fault"]
    message: str
    fix: str = ""


class DatabaseHealth(Struct, frozen=True):
    format: int = 0
    damage: str | None = None  # What SQLite found wrong with the file's contents.
    access_error: str | None = None  # Why the file could not be opened or read at all.


def examine(world: World) -> Iterator[Diagnosis]:
    """An error in examining one subject is a diagnosis too, and does not stop the rest."""
    examinations = {
        "git": _git,
        "sqlite": _sqlite,
        "named pipes": _named_pipes,
        "sandbox": _sandbox,
        "settings": _settings,
        "notify": _notifications,
        "forge": _forges,
        "agents": _agents,
        "databases": _databases,
        "worktrees": _worktrees,
        "disk": _disk,
    }
    for subject, examination in examinations.items():
        try:
            yield from examination(world)
        except KeiyakuError as error:
            yield Diagnosis(subject, "fault", error.message, error.hint or "correct that file")
        except OSError as error:
            yield Diagnosis(subject, "fault", str(error), "see that it is there, and yours to read")


def _git(world: World) -> Iterator[Diagnosis]:
    version = Git(world.root)("version")
    numbers = tuple(int(number) for number in re.findall(r"\d+", version))
    if numbers < OLDEST_GIT:
        yield Diagnosis("git", "fault", f"{version} is too old", "install git 2.39 or newer")
    else:
        yield Diagnosis("git", "ok", version)
    if not world.git_dir:
        message = f"{world.root} is not in one, so it can have no contracts"
        yield Diagnosis("repository", "note", message, "git init")


def _sqlite(world: World) -> Iterator[Diagnosis]:
    db.require_recent_sqlite()
    yield Diagnosis("sqlite", "ok", sqlite3.sqlite_version)


def _named_pipes(world: World) -> Iterator[Diagnosis]:
    bell.require_fifos(world.home)
    if not bell.can_make_fifos(world.state):
        message = f"the file system of {world.state} refuses mkfifo, so waiting commands poll"
        fix = "for quicker waits, keep the repository on a Linux file system"
        yield Diagnosis("named pipes", "note", message, fix)


def _sandbox(world: World) -> Iterator[Diagnosis]:
    if modes.mode(world) != "confined":
        message = f'your settings say "{settings.sandbox(world)}", so checks run unconfined'
        yield Diagnosis("sandbox", "note", message, modes.HOW_TO_CONFINE)
        return
    backend = modes.working_backend(world)
    yield Diagnosis("sandbox", "ok", f"{backend.name} works")
    for obstacle in backends.obstacles():
        message = f"{obstacle}, so {backend.name} is used"
        yield Diagnosis("sandbox", "note", message, _way_to_bubblewrap(obstacle))
    for gap in backend.gaps():
        message = f"under {backend.name}, {gap}"
        fix = "run Keiyaku as an ordinary user, with bubblewrap, to close this"
        yield Diagnosis("sandbox", "note", message, fix)


def _way_to_bubblewrap(obstacle: str) -> str:
    if "only on Linux" in obstacle:
        return "none is needed"
    if "not installed" in obstacle:
        step = "install bubblewrap"
    elif "AppArmor" in obstacle:
        step = "give bwrap an AppArmor profile that allows `userns`"
    else:
        step = "let bwrap make user namespaces"
    return f"none is needed; for a private loopback and /tmp as well, {step}"


def _disk(world: World) -> Iterator[Diagnosis]:
    try:
        limit = settings.cache_bytes(world)
    except KeiyakuError:  # That is reported with the settings.
        return
    held = disk.holdings(world.home)
    used = sum(holding.bytes for holding in held)
    count = sum(holding.kind == disk.WORKSPACE for holding in held)
    message = (
        f"{counted(count, 'workspace')} and the shared caches use {used / 1e9:.2f} GB"
        f" of {limit / 1e9:g} GB"
    )
    if used <= limit:
        yield Diagnosis("disk", "ok", message)
        return
    fix = f"evict what is not in use, or raise `cacheGigabytes` in {world.home / 'settings.json'}"
    yield Diagnosis("disk", "note", message, f"{fix}; to evict, run: keiyaku clean")


def _settings(world: World) -> Iterator[Diagnosis]:
    settings.load(world)
    opened = settings.openings(world)
    yield Diagnosis("settings", "ok", "valid")
    for section in settings.ignored(world):
        yield Diagnosis("settings", "note", section.message, section.fix)
    for request in settings.untrusted(world):
        yield Diagnosis("trust", "note", settings.describe_untrusted(request), trust.HOW_TO_TRUST)
    if opened.network == "host":
        message = 'your `network` is "host", so sandboxes reach all of this machine\'s services'
        fix = "remove it, and open single services with `keiyaku allow --port N`"
        yield Diagnosis("settings", "note", message, fix)


def _notifications(world: World) -> Iterator[Diagnosis]:
    fix = f"see to `notify` in {world.home / 'settings.json'}; what is kept is tried again"
    for trouble in notifications.troubles(world):
        yield Diagnosis("notify", "fault", trouble, fix)


def _forges(world: World) -> Iterator[Diagnosis]:
    for message, fix in forges.describe(world):
        if fix:  # Nobody needs a forge, so this is no fault.
            yield Diagnosis("forge", "note", message, fix)
        else:
            yield Diagnosis("forge", "ok", message)


def _agents(world: World) -> Iterator[Diagnosis]:
    defined = archetypes.defined(world)
    for name in dict.fromkeys([*archetypes.READY_MADE, *defined]):
        if name in defined:
            yield _agent(world, name, f"archetype {trust.inert_name(name)}")
        else:
            yield _agent(world, name, f"agent {name}")


def _agent(world: World, name: str, subject: str) -> Diagnosis:
    try:
        archetype = archetypes.find(world, name)
        program = registry.find(archetype.provider).locate(archetype, world.root)
    except KeiyakuError as error:
        fix = error.hint or "correct that file"
        # Nobody needs to have every agent, or to trust every project.
        if error.code in ("agent-missing", "untrusted"):
            return Diagnosis(subject, "note", error.message, fix)
        return Diagnosis(subject, "fault", error.message, fix)
    if program:
        return Diagnosis(subject, "ok", f"{program[0]}; its login is not tested")
    return Diagnosis(subject, "ok", archetype.provider)


def _databases(world: World) -> Iterator[Diagnosis]:
    for path in sorted(world.state.glob("*.sqlite")):
        yield _database(path)


def _database(path: Path) -> Diagnosis:
    subject = f"database {path.stem}"
    health = _health_of(path)
    if health.access_error is not None:
        fix = "see that it and its directory are yours to write, and that the disk has room"
        return Diagnosis(subject, "fault", f"{path}: {health.access_error}", fix)
    if health.damage is not None:
        aside = quote(f"{path}.broken")
        fix = (
            f"move it to {aside}, and its -wal and -shm files likewise; then restore a backup, or "
            f"save what can be read: sqlite3 {aside} .recover | sqlite3 {quote(str(path))}"
        )
        return Diagnosis(subject, "fault", f"{path}: {health.damage}", fix)
    if path.name in CURRENT_FORMATS and health.format > CURRENT_FORMATS[path.name]:
        message = f"{path} has the newer format {health.format}"
        return Diagnosis(subject, "fault", message, "upgrade Keiyaku")
    return Diagnosis(subject, "ok", f"format {health.format}")


def _health_of(path: Path) -> DatabaseHealth:
    """This opens the file by itself, and read-only, since a store would migrate it."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        return DatabaseHealth(access_error=str(error))
    except sqlite3.DatabaseError as error:
        return DatabaseHealth(damage=str(error))
    if verdict != "ok":
        return DatabaseHealth(version, damage=verdict)
    return DatabaseHealth(version)


def _worktrees(world: World) -> Iterator[Diagnosis]:
    noted = Address.read(world.state)
    now = world.address
    if noted and (noted.root != now.root or noted.home != now.home):
        yield Diagnosis(
            "repository", "fault", "it or its home was moved or copied", "keiyaku reconcile"
        )
    if not world.git_dir:
        return
    repo = Repository(world)
    path = repo.journal.db.path
    # A damaged journal has its own diagnosis, and to read an older one would be to migrate it.
    is_empty = not path.exists() or _health_of(path) == DatabaseHealth(format=0)
    if not is_empty and _health_of(path) != DatabaseHealth(format=len(journal.MIGRATIONS)):
        return
    for place in orphans.find(repo, journal_is_empty=is_empty):
        message = f"{path} has no record of the worktree {place}; it was lost or replaced"
        fix = "restore that file from a backup, or take the worktree back with: keiyaku reconcile"
        yield Diagnosis(f"kei/{place.name}", "fault", message, fix)
    if is_empty:
        return
    for contract in repo.journal.live():
        if not contract.closed and not _is_intact(repo, contract):
            message = "its worktree or its branch was removed or moved"
            yield Diagnosis(contract.id, "fault", message, f"keiyaku reconcile {contract.id}")


def _is_intact(repo: Repository, contract: Contract) -> bool:
    """Whether its worktree and git's record of that point at each other, and it has its branch."""
    worktree = repo.worktree(contract)
    return (
        relink.admin_named_by(worktree.path) == worktree.admin
        and relink.registered_at(worktree) == worktree.path
        and resolve(repo.git, worktree.branch) is not None
    )
