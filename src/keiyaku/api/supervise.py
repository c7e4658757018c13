"""The supervisor's process: `python -m keiyaku.api.supervise WORKER RUN LOCK_FD WORLD...`.

It starts here, above the pillars, so that it can be handed operations that `akuma` cannot import.
"""

import os
import sys

from keiyaku.akuma import mailbox
from keiyaku.akuma.runs import lock_file
from keiyaku.akuma.store import Store
from keiyaku.akuma.supervisor import supervise
from keiyaku.api.operation import Worker
from keiyaku.errors import Refused
from keiyaku.system.locks import Lock
from keiyaku.world import World


def _dispatch(store: Store, id: str) -> mailbox.Dispatch:
    def caller() -> Worker:
        worker = store.worker(id)
        if worker.stopping:
            raise Refused("not-allowed", f"{id} is being stopped")
        lineage = [id]
        while origin := store.worker(lineage[-1]).birth.forked_from:
            lineage.append(origin)
        return Worker(id, worker.birth.actions, tuple(lineage[1:]), worker.birth.parent)

    def dispatch(request: bytes, reply: mailbox.Reply) -> None:
        from keiyaku.api.remote import dispatcher  # Most workers never need it.

        dispatcher(store.world, caller)(request, reply)

    return dispatch


def main(worker: str, run: str, lock: str, *world: str) -> None:
    os.set_inheritable(int(lock), False)  # Held by an agent too, it would hide our death.
    store = Store(World.from_arguments(*world))
    mailbox.serve(mailbox.directory(store.world, worker), _dispatch(store, worker))
    supervise(store, worker, run, Lock(lock_file(store, worker), int(lock)))


if __name__ == "__main__":
    main(*sys.argv[1:])
