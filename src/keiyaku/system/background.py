"""Background processes without a daemon. Each is alive exactly while it holds a lock.

Two rules keep work from being stranded:

- Whoever starts a process takes its lock first, and hands it on. So the process is alive from
  before it exists, and many callers at once start only one.
- A process with nothing left to do unlocks first, and then looks for work once more. A caller
  that stored work just before then found the lock held, and so started nobody.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from keiyaku.system import crashes
from keiyaku.system.forking import fork_detached
from keiyaku.system.locks import Lock


def start_unless_alive(
    lock: Lock, module: str, arguments: Sequence[str], log: Path, *, may_fork: bool = False
) -> bool:
    """Start `module` unless somebody holds its lock. Returns whether it was started."""
    if not lock.try_acquire():
        return False
    try:
        hand_on(lock, module, arguments, log, may_fork=may_fork)
    finally:
        lock.release()
    return True


def hand_on(
    lock: Lock,
    module: str,
    arguments: Sequence[str],
    log: Path,
    env: Mapping[str, str] | None = None,
    *,
    may_fork: bool = False,
) -> None:
    """Start `module` with a lock that the caller holds. Its first argument is for `take_over`."""
    arguments = [str(lock.fileno()), *arguments]
    if may_fork and fork_detached(module, arguments, log, keep=lock.fileno()):
        return
    spawn_detached(module, arguments, log, env, pass_fds=[lock.fileno()])


def take_over(path: Path, descriptor: str) -> Lock:
    """What a background process does first. Returns the lock that was handed on to it."""
    # If a program that we start held it too, we would seem alive after our death.
    os.set_inheritable(int(descriptor), False)
    crashes.report_uncaught()
    return Lock(path, int(descriptor))


def work_until_idle(lock: Lock, work: Callable[[], None], has_work: Callable[[], bool]) -> None:
    """Call `work` with the lock held, and again for as long as more has come in meanwhile."""
    while True:
        work()
        lock.release()
        if not has_work() or not lock.try_acquire():
            return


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
