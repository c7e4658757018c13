"""Forking: a new worker takes a copy of another's state, and its agent branches on first waking."""

import os
import shutil
import stat
from contextlib import suppress

from msgspec import json

from keiyaku import confinement
from keiyaku.akuma.providers import registry
from keiyaku.akuma.records import Birth, Worker
from keiyaku.akuma.store import Store
from keiyaku.errors import Refused
from keiyaku.system.files import remove_tree


def point(store: Store, source: Worker, number: int) -> str:
    """The agent's own name for the end of a turn."""
    provider = source.birth.archetype.provider
    if not registry.find(provider).capabilities.fork:
        message = f"the {provider} provider cannot fork a conversation"
        raise Refused("cannot-fork", message, "call a new worker, and tell it what it needs")
    hint = f"keiyaku history {source.id}"
    if not (turn := store.turn(source.id, number)):
        raise Refused("unknown-turn", f"{source.id} has no turn/{number}", hint)
    if not (turn.fork_point and source.conversation):
        why = f"left nothing to fork from ({turn.ending})" if turn.ending else "has not ended"
        raise Refused("cannot-fork", f"turn/{number} of {source.id} {why}", hint)
    return turn.fork_point


def make(store: Store, source: Worker, point: str, birth: Birth) -> str:
    worker = store.new_id(birth.archetype.name)
    state, copy = (confinement.state_of(store.world, one) for one in (source.id, worker))
    try:
        if state.is_dir():
            shutil.copytree(state, copy, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
    except OSError:
        remove_tree(copy)
        raise
    with store.change(worker):
        store.add(worker, birth, None, None)
        conversation = json.encode(source.conversation)
        store.set(worker, conversation=conversation, fork_point=point, payer=source.payer)
    return worker


def _copy(source: str, destination: str) -> None:
    """An agent at work has sockets among its files, and files that come and go."""
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(source).st_mode):
            shutil.copy2(source, destination, follow_symlinks=False)
