"""A job's process: `python -m keiyaku.processes.job LOCK_FD JOB WORLD...`."""

import os
import sys
from pathlib import Path

from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor.launch import Launch
from keiyaku.jobs.runner import run
from keiyaku.jobs.store import JobStore
from keiyaku.sandbox import place_of
from keiyaku.sandbox.policy import Confinement, Grant
from keiyaku.system import background
from keiyaku.system.files import remove_tree
from keiyaku.system.secrets import Secrets
from keiyaku.world import World


def main(lock_fd: str, id: str, *where: str) -> None:
    world = World.from_arguments(*where)
    store = JobStore(world)
    background.take_over(store.file(id, "lock"), lock_fd)
    job, place = store.find(id), place_of(world, f"job-{id.removeprefix('job/')}")
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        if job.owner:
            worker = Store(world).worker(job.owner)
            if (own := place_of(world, job.owner) / "tmp").exists():
                (place / "tmp").symlink_to(own)
            launch = Launch(world, worker, id, store.file(id, "scratch"), place)
            archetype = worker.birth.archetype  # The built-in agent's commands never see its key.
            key = archetype.api_key_env if archetype.provider == "api" else None
            env = {name: value for name, value in launch.env.items() if name != key}
            run(store, id, launch.confine, env, launch.keys)
        elif job.confinement == "confined":
            writable = [Path(path) for path in (job.workdir, *job.writable)]
            cache = world.caches / "workers"
            grant = Grant(workdir=writable[0], writable=writable, place=place, cache=cache)
            sandbox = Confinement(world, grant, os.environ)
            run(store, id, sandbox.wrap, sandbox.env, Secrets(os.environ))
        else:
            run(store, id, list, os.environ, Secrets(os.environ))
    finally:
        remove_tree(place)


if __name__ == "__main__":
    main(*sys.argv[1:])
