"""The supervisor's process: `python -m keiyaku.api.supervise WORKER RUN LOCK_FD WORLD`.

It starts here, above the pillars, so that it can be handed operations that `akuma` cannot import.
"""

import os
import sys
from pathlib import Path

from msgspec import json

from keiyaku.akuma.runs import RunLock
from keiyaku.akuma.store import Store
from keiyaku.akuma.supervisor import supervise
from keiyaku.world import World


def main(worker: str, run: str, lock: str, world: str) -> None:
    os.set_inheritable(int(lock), False)  # Held by an agent too, it would hide our death.
    store = Store(json.decode(world, type=World, dec_hook=lambda _, path: Path(path)))
    supervise(store, worker, run, RunLock(store, worker, int(lock)))


if __name__ == "__main__":
    main(*sys.argv[1:])
