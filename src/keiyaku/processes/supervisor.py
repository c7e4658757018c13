"""A supervisor: `python -m keiyaku.processes.supervisor LOCK_FD WORKER RUN WORLD...`.

It starts here, above the pillars, because it carries out its worker's own `keiyaku` commands, and
`akuma` cannot import the operations.
"""

import sys
from functools import partial
from pathlib import Path

from msgspec import json

from keiyaku import table
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import mailbox
from keiyaku.akuma.supervisor.lifecycle import lock_file
from keiyaku.akuma.supervisor.loop import supervise
from keiyaku.api import rpc
from keiyaku.api.operation import Caller, Session
from keiyaku.errors import Refused
from keiyaku.sandbox.places import is_an_examiners
from keiyaku.system import background
from keiyaku.system.crashes import as_ours
from keiyaku.world import World


def main(lock_fd: str, worker_id: str, run: str, *world: str) -> None:
    store = WorkerStore(World.from_arguments(*world))
    lock = background.take_over(lock_file(store, worker_id), lock_fd)
    box = mailbox.directory(store.world, worker_id)
    mailbox.serve(box, partial(_answer_request, store, worker_id))
    supervise(store, worker_id, run, lock)


def _answer_request(
    store: WorkerStore, worker_id: str, encoded: bytes, reply: mailbox.Reply
) -> None:
    def progress(line: str) -> None:
        reply(rpc.encode(rpc.Progress(line)))

    try:
        request = json.decode(encoded, type=rpc.Request)
        if request.repo not in (None, str(store.world.git_dir)):
            raise Refused("not-allowed", "a worker can use only its own World's repository")
        caller = _caller(store, worker_id)
        _keep_examiner_apart(store, worker_id, request.operation)
        session = Session(store.world, cwd=Path(request.cwd), worker=caller, progress=progress)
        result = table.find(request.operation).call_with_json(session, request.arguments)
        reply(rpc.encode(rpc.done(result)))
    except Exception as raised:
        reply(rpc.encode(rpc.failed(as_ours(raised))))


def _keep_examiner_apart(store: WorkerStore, worker_id: str, operation: str) -> None:
    """It could otherwise read a delivery, or pass its tests on to somebody who makes one."""
    if is_an_examiners(store.world, Path(store.worker(worker_id).birth.workdir)):
        raise Refused("not-allowed", f"an examiner works alone, and cannot use {operation}")


def _caller(store: WorkerStore, worker_id: str) -> Caller:
    """This is read again for each request, so that a worker loses its rights as it is stopped."""
    worker = store.worker(worker_id)
    if worker.stopping:
        raise Refused("not-allowed", f"{worker_id} is being stopped")
    origins = []
    origin = worker.birth.forked_from
    while origin:
        origins.append(origin)
        origin = store.worker(origin).birth.forked_from
    return Caller(worker_id, worker.birth.actions, tuple(origins), worker.birth.parent)


if __name__ == "__main__":
    main(*sys.argv[1:])
