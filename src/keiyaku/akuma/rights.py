"""What one worker may do to another. A caller of None is the user, who may do anything."""

from collections.abc import Sequence

from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.store import names
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused


def caller(store: WorkerStore, worker: str) -> Worker:
    """The worker that is calling an operation, unless it has lost its rights."""
    found = store.worker(worker)
    if found.stopping:
        raise Refused("not-allowed", f"{worker} is being stopped, and has no rights left")
    return found


def descends(store: WorkerStore, worker: Worker, ancestor: Worker) -> bool:
    return any(one.id == ancestor.id for one in store.lineage(worker)[1:])


def require_descendant(
    store: WorkerStore, caller: Worker | None, worker: Worker, verb: str
) -> None:
    if caller and not descends(store, worker, caller):
        message = f"{caller.id} is not allowed to {verb} {worker.id}"
        raise Refused("not-allowed", message, "a worker has a say only over its own descendants")


def within_reach(
    store: WorkerStore, caller: Worker | None, typed: Sequence[str], found: list[str]
) -> list[str]:
    """Which of the `found` workers the caller may kill.

    A worker's glob means only its descendants. If it names any other worker, it is refused.
    """
    if caller is None:
        return found
    for name in typed:
        named = names.lookup(store, name)
        if named:
            require_descendant(store, caller, named, "kill")
    own = [worker for worker in found if descends(store, store.worker(worker), caller)]
    if not own:
        require_descendant(store, caller, store.worker(found[0]), "kill")
    return own


def require_power_to_approve(caller: Worker | None) -> None:
    """Refuse a caller that could not take the action itself.

    A confined worker may approve, since its descendants stay in the sandbox whatever they do.
    """
    if caller and (caller.birth.mode == "guarded" or caller.birth.readonly):
        message = f"{caller.id} is not free to act itself, so it cannot approve what another asks"
        raise Refused("not-allowed", message, "deny it, or leave it to the user")


def own_key(caller: Worker | None, key: str | None) -> str | None:
    """The idempotency key as it is stored. It names the caller, so none can use another's."""
    if key is None:
        return None
    if caller is None:
        return f" {key}"
    return f"{caller.id} {key}"
