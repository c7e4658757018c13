"""A detached run's process: `python -m keiyaku.processes.run LOCK_FD RUN WORLD...`."""

import sys
from contextlib import suppress
from pathlib import Path

from keiyaku.api.operation import Session
from keiyaku.errors import KeiyakuError
from keiyaku.run.lifetime import Lifetime
from keiyaku.run_store import RunStore
from keiyaku.system import background
from keiyaku.world import World


def main(lock_fd: str, id: str, *where: str) -> None:
    world = World.from_arguments(*where)
    store = RunStore(world)
    lock = background.take_over(store.lock_path(id), lock_fd)
    run = store.find(id)
    session = Session(world, cwd=Path(run.workdir), repo=World.at(run.repository))
    with suppress(KeiyakuError):  # The run's record and its log have it.
        Lifetime(session, run, lock).carry_out()


if __name__ == "__main__":
    main(*sys.argv[1:])
