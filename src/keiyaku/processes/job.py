"""A job's process: `python -m keiyaku.processes.job LOCK_FD JOB WORLD...`."""

import os
import sys
from pathlib import Path

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor.launch import Launch
from keiyaku.jobs.runner import run
from keiyaku.jobs.store import Job, JobStore
from keiyaku.sandbox import places
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site
from keiyaku.system import background
from keiyaku.system.files import remove_tree
from keiyaku.system.secrets import Secrets
from keiyaku.world import World


def main(lock_fd: str, id: str, *where: str) -> None:
    world = World.from_arguments(*where)
    store = JobStore(world)
    background.take_over(store.file(id, "lock"), lock_fd)
    job = store.find(id)
    place = places.place_of(world, f"job-{id.removeprefix('job/')}")
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        if job.owner:
            _run_for_worker(store, job, place)
        else:
            _run_for_user(store, job, place)
    finally:
        remove_tree(place)


def _run_for_worker(store: JobStore, job: Job, place: Path) -> None:
    """The job gets its worker's directories and temporary files, but not its agent's login."""
    world = store.world
    worker = WorkerStore(world).worker(job.owner)
    workers_tmp = places.place_of(world, job.owner) / "tmp"
    if workers_tmp.exists():
        (place / "tmp").symlink_to(workers_tmp)
    launch = Launch(world, worker, job.id, store.file(job.id, "scratch"), place)
    with launch.site as site:
        run(store, job.id, site, launch.env, launch.keys)


def _run_for_user(store: JobStore, job: Job, place: Path) -> None:
    world = store.world
    writable = [Path(path) for path in (job.workdir, *job.writable)]
    grant = Grant(
        workdir=Path(job.workdir),
        writable=writable,
        place=place,
        programs=job.command,
        by_user=True,
    )
    with Site(world, grant, os.environ, confined=job.confinement == "confined") as site:
        run(store, job.id, site, site.env, Secrets(os.environ))


if __name__ == "__main__":
    main(*sys.argv[1:])
