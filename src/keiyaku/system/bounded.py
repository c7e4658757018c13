"""Running a command within bounds: on its time, on its stored output, and on what it leaves."""

import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

from keiyaku.system.processes import kept
from keiyaku.system.units import Deadline

HEAD_BYTES = 32 << 10
TAIL_BYTES = 96 << 10
LOOK_SECONDS = 0.25
# How SIGKILL shows: as a shell or the keeper passes it on, or when it hit the keeper itself.
KILLED = (137, -9)


class Cancelled(Exception):
    """Nobody wants the result any more."""


class Finished(Struct, frozen=True):
    exit_code: int | None  # None when its time ran out.
    output: str  # Stdout and stderr together; of a long one, the start and the end.
    seconds: float


def run_bounded(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    cancelled: Callable[[], bool] = lambda: False,
    on_output: Callable[[bytes], None] = lambda _: None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
) -> Finished:
    """`on_output` gets all the output as it comes, the part that is not stored included."""
    started = time.monotonic()
    deadline = Deadline(timeout)
    output = bytearray()
    dropped = 0
    with subprocess.Popen(
        kept(argv),
        cwd=cwd,
        env=env,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        exit_code = None
        poller = select.poll()  # `select.select` cannot take a descriptor above 1023.
        poller.register(process.stdout, select.POLLIN)
        try:
            while not deadline.passed:
                if cancelled():
                    raise Cancelled
                if not poller.poll(deadline.left(LOOK_SECONDS) * 1000):
                    continue
                chunk = os.read(process.stdout.fileno(), 1 << 16)
                if not chunk:  # The keeper closes the pipe last, as it exits.
                    exit_code = process.wait()
                    break
                on_output(chunk)
                output += chunk
                excess = max(0, len(output) - HEAD_BYTES - TAIL_BYTES)
                del output[HEAD_BYTES : HEAD_BYTES + excess]
                dropped += excess
        finally:
            process.terminate()
    if dropped:
        output[HEAD_BYTES:HEAD_BYTES] = f"\n[{dropped} bytes left out]\n".encode()
    return Finished(exit_code, output.decode(errors="replace"), time.monotonic() - started)
