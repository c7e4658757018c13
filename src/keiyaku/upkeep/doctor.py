"""What is wrong with this machine or this World, and the fix. It changes nothing."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from shlex import quote
from typing import Literal

from msgspec import Struct

from keiyaku import settings
from keiyaku.akuma.create import archetypes
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store import database
from keiyaku.contract.record import journal
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.git import relink
from keiyaku.git.commits import resolve
from keiyaku.git.run import Git
from keiyaku.sandbox import HOW_TO_CONFINE, bubblewrap
from keiyaku.world import Address, World

OLDEST_GIT = (2, 39)
FORMATS = {"contracts.sqlite": len(journal.MIGRATIONS), "akuma.sqlite": len(database.MIGRATIONS)}
RECONCILE = "keiyaku reconcile"


class Finding(Struct, frozen=True):
    subject: str
    status: Literal["ok", "note", "fault"]
    message: str
    fix: str = ""


def examine(world: World) -> Iterator[Finding]:
    parts = {
        "git": _git,
        "sandbox": _sandbox,
        "settings": _settings,
        "agents": _agents,
        "databases": _databases,
        "worktrees": _worktrees,
    }
    for subject, part in parts.items():
        try:
            yield from part(world)
        except KeiyakuError as error:
            yield Finding(subject, "fault", error.message, error.hint or "correct that file")
        except OSError as error:
            yield Finding(subject, "fault", str(error), "see that it is there, and yours to read")


def _git(world: World) -> Iterator[Finding]:
    version = Git(world.root)("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        yield Finding("git", "fault", f"{version} is too old", "install git 2.39 or newer")
    else:
        yield Finding("git", "ok", version)
    if not world.git_dir:
        message = f"{world.root} is not in one, so it can have no contracts"
        yield Finding("repository", "note", message, "git init")


def _sandbox(_: World) -> Iterator[Finding]:
    if reason := bubblewrap.obstacle():
        yield Finding("sandbox", "note", reason, HOW_TO_CONFINE)
    else:
        yield Finding("sandbox", "ok", "bubblewrap works")


def _settings(world: World) -> Iterator[Finding]:
    (own, _), (shared, keys) = settings.layers(world)
    off = settings.load(world).sandbox == "off"
    yield Finding("settings", "ok", "valid")
    if off:
        yield Finding("settings", "note", "the sandbox is off", f"remove `sandbox` from {own}")
    for key in keys.keys() & settings.USER_ONLY:
        yield Finding("settings", "note", f"`{key}` in {shared} is ignored", f"move it to {own}")


def _agents(world: World) -> Iterator[Finding]:
    defined = {path.stem for top in (world.home, world.project) for path in top.glob("akuma/*.md")}
    for name in dict.fromkeys([*archetypes.READY_MADE, *sorted(defined)]):
        subject = f"{'archetype' if name in defined else 'agent'} {name}"
        try:
            archetype = archetypes.find(world, name)
            program = registry.find(archetype.provider).locate(archetype, world.root)
            yield Finding(subject, "ok", program[0] if program else archetype.provider)
        except KeiyakuError as error:
            missing = error.code == "agent-missing"
            fix = error.hint or "correct that file"
            yield Finding(subject, "note" if missing else "fault", error.message, fix)


def _databases(world: World) -> Iterator[Finding]:
    return map(_database, sorted(world.state.glob("*.sqlite")))


def _database(path: Path) -> Finding:
    subject = f"database {path.stem}"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        fix = "see that it and its directory are yours to write, and that the disk has room"
        return Finding(subject, "fault", f"{path}: {error}", fix)
    except sqlite3.DatabaseError as error:
        version, verdict = 0, str(error)
    if verdict != "ok":
        aside = quote(f"{path}.broken")
        fix = (
            f"move it to {aside}, and its -wal and -shm files likewise; then restore a backup, or "
            f"save what can be read: sqlite3 {aside} .recover | sqlite3 {quote(str(path))}"
        )
        return Finding(subject, "fault", f"{path}: {verdict}", fix)
    if version > FORMATS.get(path.name, version):
        return Finding(
            subject, "fault", f"{path} has the newer format {version}", "upgrade Keiyaku"
        )
    return Finding(subject, "ok", f"format {version}")


def _worktrees(world: World) -> Iterator[Finding]:
    was, now = Address.read(world.state), world.address
    if was and (was.root, was.home) != (now.root, now.home):
        yield Finding("repository", "fault", "it or its home was moved or copied", RECONCILE)
    if not world.git_dir:
        return
    repo = Repository(world)
    if repo.journal.db.path.exists():
        found = _database(repo.journal.db.path)
        # To open a journal of an older format would be to migrate it.
        if found.message != f"format {len(journal.MIGRATIONS)}":
            return
    for contract in (c for c in repo.journal.live() if not c.closed):
        worktree = repo.worktree(contract)
        linked = (relink.admin_named_by(worktree.path), relink.registered_at(worktree))
        if linked != (worktree.admin, worktree.path) or not resolve(repo.git, worktree.branch):
            message = "its worktree or its branch was removed or moved"
            yield Finding(contract.id, "fault", message, f"{RECONCILE} {contract.id}")
