"""Seeing one job through. This process's own output is the job's log."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import IO

from keiyaku.evidence.shell.strict import strict
from keiyaku.jobs.store import JobStore
from keiyaku.sandbox.site import Site
from keiyaku.system.bell import Listener, ring
from keiyaku.system.processes import kept
from keiyaku.system.secrets import Secrets
from keiyaku.system.threads import in_background

LAST_OUTPUT_SECONDS = 5  # A process that got away from its keeper would hold the pipe for ever.
OUTPUT_KEPT = 64 << 10  # The end of the output, in which to look for what the sandbox refused.


def run(store: JobStore, id: str, site: Site, env: Mapping[str, str], secrets: Secrets) -> None:
    job = store.find(id)
    bell = store.file(id, "bell")

    def execute(command: Sequence[str]) -> int:
        # The directory is entered inside the sandbox, where it shows only what may be seen.
        argv = site.wrap(["/bin/sh", "-c", 'cd "$0" && exec "$@"', job.workdir, *command])
        end_of_output = bytearray()
        with Listener(bell) as changes:
            process = subprocess.Popen(
                kept(argv, store.file(id, "keeper")),
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            logging = in_background(lambda: _log(process.stdout, secrets, end_of_output))
            in_background(process.wait).add_done_callback(lambda _: ring(bell))
            while process.returncode is None:
                if store.find(id).stopping:
                    process.terminate()
                changes.wait()
        wait([logging], LAST_OUTPUT_SECONDS)
        if process.returncode != 0 and not store.find(id).stopping:
            _log_walls(site, end_of_output.decode(errors="replace"), secrets)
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


def _log_walls(site: Site, output: str, secrets: Secrets) -> None:
    text = "".join(f"keiyaku: {line}\n" for line in site.walls(output))
    if text and output and not output.endswith("\n"):
        text = f"\n{text}"
    with suppress(OSError):  # The job's end must be recorded even if its log cannot be written.
        sys.stdout.buffer.write(os.fsencode(secrets.redact(text)))
        sys.stdout.buffer.flush()


def _log(output: IO[bytes] | None, secrets: Secrets, end_of_output: bytearray) -> None:
    assert output
    with output:  # If the log cannot be written, the command must not wait for a reader.
        chunks = iter(lambda: os.fsdecode(os.read(output.fileno(), 1 << 16)), "")
        for text in secrets.redact_stream(chunks):
            data = os.fsencode(text)
            end_of_output += data
            del end_of_output[:-OUTPUT_KEPT]
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
