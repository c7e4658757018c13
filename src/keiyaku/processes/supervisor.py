"""A supervisor: `python -m keiyaku.processes.supervisor LOCK_FD WORKER RUN WORLD...`.

It starts here, above the pillars, so that it can be handed operations that `akuma` cannot import.
"""

import sys

from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import mailbox
from keiyaku.akuma.supervisor.lifecycle import lock_file
from keiyaku.akuma.supervisor.loop import supervise
from keiyaku.api.operation import Caller
from keiyaku.errors import Refused
from keiyaku.system import background
from keiyaku.world import World


def _dispatch(store: Store, id: str) -> mailbox.Dispatch:
    def caller() -> Caller:
        worker = store.worker(id)
        if worker.stopping:
            raise Refused("not-allowed", f"{id} is being stopped")
        lineage = [id]
        while origin := store.worker(lineage[-1]).birth.forked_from:
            lineage.append(origin)
        return Caller(id, worker.birth.actions, tuple(lineage[1:]), worker.birth.parent)

    def dispatch(request: bytes, reply: mailbox.Reply) -> None:
        from keiyaku.api.rpc import dispatcher  # Most workers never need it.

        dispatcher(store.world, caller)(request, reply)

    return dispatch


def main(lock_fd: str, worker: str, run: str, *world: str) -> None:
    store = Store(World.from_arguments(*world))
    lock = background.take_over(lock_file(store, worker), lock_fd)
    mailbox.serve(mailbox.directory(store.world, worker), _dispatch(store, worker))
    supervise(store, worker, run, lock)


if __name__ == "__main__":
    main(*sys.argv[1:])
