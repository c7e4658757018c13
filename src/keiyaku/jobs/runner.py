"""Seeing one job through. This process's own output is the job's log."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from typing import IO

from keiyaku.evidence.shell.strict import strict
from keiyaku.jobs.store import JobStore
from keiyaku.sandbox.site import Site
from keiyaku.system.bell import Listener, ring
from keiyaku.system.processes import kept
from keiyaku.system.secrets import Secrets
from keiyaku.system.threads import in_background

LAST_OUTPUT_SECONDS = 5  # A process that got away from its keeper would hold the pipe for ever.


def run(store: JobStore, id: str, site: Site, env: Mapping[str, str], secrets: Secrets) -> None:
    job = store.find(id)
    bell = store.file(id, "bell")

    def execute(command: Sequence[str]) -> int:
        # The directory is entered inside the sandbox, where it shows only what may be seen.
        argv = site.wrap(["/bin/sh", "-c", 'cd "$0" && exec "$@"', job.workdir, *command])
        with Listener(bell) as changes:
            process = subprocess.Popen(
                kept(argv, store.file(id, "keeper")),
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            logging = in_background(lambda: _log(process.stdout, secrets))
            in_background(process.wait).add_done_callback(lambda _: ring(bell))
            while process.returncode is None:
                if store.find(id).stopping:
                    process.terminate()
                changes.wait()
        wait([logging], LAST_OUTPUT_SECONDS)
        return process.returncode

    code = execute(job.command)
    verified = None
    if code == 0 and job.verify and not store.find(id).stopping:
        verified = execute(["bash", "-euo", "pipefail", "-c", strict(job.verify, "bash")])
    if code == 0 and (verified == 0 or not job.verify):
        state = "succeeded"
    elif store.find(id).stopping:
        state = "killed"
    else:
        state = "failed"
    store.update(id, state=state, exit_code=code, verify_exit_code=verified, ended_at=time.time())


def _log(output: IO[bytes] | None, secrets: Secrets) -> None:
    assert output
    with output:  # If the log cannot be written, the command must not wait for a reader.
        chunks = iter(lambda: os.fsdecode(os.read(output.fileno(), 1 << 16)), "")
        for text in secrets.redact_stream(chunks):
            sys.stdout.buffer.write(os.fsencode(text))
            sys.stdout.buffer.flush()
