"""Starting processes: those that outlive us, and those that must not."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path


def spawn_detached(
    module: str,
    arguments: Sequence[str],
    log: Path,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> None:
    """Run one of our modules in a session of its own, so that it survives its caller's terminal."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    # A long-lived caller would otherwise collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()


def kept(argv: Sequence[str], lock: Path | None = None) -> list[str]:
    """`argv` under a keeper (see keeper.py). This process must be the one that starts it."""
    keeper = str(Path(__file__).with_name("keeper.py"))
    return [sys.executable, "-I", "-S", keeper, str(os.getpid()), str(lock or ""), *argv]
