"""Seeing one job through. Its own output is the job's log, which its commands inherit."""

import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from keiyaku.evidence.strict import strict
from keiyaku.jobs.store import JobStore
from keiyaku.system.bell import Listener, ring
from keiyaku.system.processes import kept

Wrap = Callable[[Sequence[str]], Sequence[str]]


def run(store: JobStore, id: str, wrap: Wrap, env: Mapping[str, str]) -> None:
    job, bell = store.find(id), store.file(id, "bell")

    def execute(command: Sequence[str]) -> int:
        # The directory is entered inside the sandbox, where it shows only what may be seen.
        argv = wrap(["/bin/sh", "-c", 'cd "$0" && exec "$@"', job.workdir, *command])
        with Listener(bell) as changes:
            process = subprocess.Popen(kept(argv, store.file(id, "keeper")), env=env)
            threading.Thread(target=_ring_at_exit, args=(process, bell), daemon=True).start()
            while process.returncode is None:
                if store.find(id).stopping:
                    process.terminate()
                changes.wait()
        return process.returncode

    code, verified = execute(job.command), None
    if code == 0 and job.verify and not store.find(id).stopping:
        verified = execute(["bash", "-euo", "pipefail", "-c", strict(job.verify, "bash")])
    well = code == 0 and (verified == 0 or not job.verify)
    state = "succeeded" if well else "killed" if store.find(id).stopping else "failed"
    store.update(id, state=state, exit_code=code, verify_exit_code=verified, ended_at=time.time())


def _ring_at_exit(process: subprocess.Popen[bytes], bell: Path) -> None:
    process.wait()
    ring(bell)
