"""Forking: a new worker takes a copy of another's state, and its agent branches on first waking."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from keiyaku.akuma.model.records import Birth, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused
from keiyaku.sandbox import places
from keiyaku.system.files import remove_tree

SQLITE_HEADER = b"SQLite format 3\0"
SQLITE_COMPANIONS = ("wal", "shm", "journal")


def point(store: WorkerStore, source: Worker, number: int) -> str:
    """The agent's own name for the end of a turn."""
    provider = source.birth.archetype.provider
    if not registry.find(provider).capabilities.fork:
        message = f"the {provider} provider cannot fork a conversation"
        raise Refused("cannot-fork", message, "call a new worker, and tell it what it needs")
    hint = f"keiyaku history {source.id}"
    turn = store.turn(source.id, number)
    if turn is None:
        raise Refused("unknown-turn", f"{source.id} has no turn/{number}", hint)
    if not (turn.fork_point and source.conversation):
        why = "has not ended"
        if turn.ending:
            why = f"left nothing to fork from ({turn.ending})"
        raise Refused("cannot-fork", f"turn/{number} of {source.id} {why}", hint)
    return turn.fork_point


def make(store: WorkerStore, source: Worker, point: str, birth: Birth) -> str:
    worker = store.new_id(birth.archetype.name)
    state = places.state_of(store.world, source.id)
    copy = places.state_of(store.world, worker)
    try:
        if state.is_dir():
            shutil.copytree(state, copy, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
    except (OSError, Refused):
        remove_tree(copy)
        raise
    with store.change(worker):
        store.add(worker, birth, source.payer)
        store.set_conversation(worker, source.conversation, point)
    return worker


def _copy(source: str, destination: str) -> None:
    """Copy one file of an agent that may be at work. Skip sockets, and files that have gone."""
    database, _, ending = source.rpartition("-")
    if ending in SQLITE_COMPANIONS and _is_database(database):
        return  # The snapshot of the database holds what is in this file.
    with suppress(FileNotFoundError):
        if _is_database(source):
            _snapshot(source, destination)
        elif stat.S_ISREG(os.lstat(source).st_mode):
            shutil.copy2(source, destination, follow_symlinks=False)


def _is_database(path: str) -> bool:
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    return False


def _snapshot(source: str, destination: str) -> None:
    """Copy through SQLite. Plain copies of a database and its log may straddle a checkpoint."""
    try:
        with (
            closing(sqlite3.connect(f"{Path(source).as_uri()}?mode=ro", uri=True)) as live,
            closing(sqlite3.connect(destination)) as copy,
        ):
            # Take the read lock here, where the wait times out. `backup` would wait for ever.
            live.executescript("BEGIN; PRAGMA schema_version")
            live.backup(copy)
    except sqlite3.Error as error:
        hint = "try again once the worker is asleep"
        raise Refused("cannot-fork", f"{source} cannot be copied: {error}", hint) from error
    shutil.copymode(source, destination)
