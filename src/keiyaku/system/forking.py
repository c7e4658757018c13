"""Starting one of our modules in a copy of this process, which spares it Python's start-up.

A delivery starts a driver this way. docs/speed.md says how much that saves.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from keiyaku.system import db

_allowed = False


def allow() -> None:
    """Called by our own command line. A program that uses the SDK is not ours to copy."""
    global _allowed
    _allowed = sys.platform == "linux"


@contextmanager
def importing_meanwhile(modules: Sequence[str]) -> Iterator[None]:
    """Import what a child is about to need, while the caller mostly waits for other programs."""
    if not _allowed:
        yield
        return
    thread = threading.Thread(target=lambda: [import_module(name) for name in modules])
    thread.start()
    try:
        yield
    finally:
        thread.join()  # A process with a second thread cannot be forked.


def fork_detached(module: str, arguments: Sequence[str], log: Path, keep: int) -> bool:
    """Call the module's `main` in a detached child. Returns False if a fork is not safe now.

    The child keeps only the descriptor `keep`, so it holds none of our other locks, and none of
    our caller's pipes.
    """
    if not _allowed or keep <= 2:
        return False
    # A child would believe that it had the locks of every thread and every open connection.
    if threading.active_count() > 1 or not db.disconnect():
        return False
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        _become(module, arguments, log, keep)
    threading.Thread(target=os.waitpid, args=(child, 0), daemon=True).start()
    return True


def _become(module: str, arguments: Sequence[str], log: Path, keep: int) -> NoReturn:
    try:
        os.setsid()
        gc.freeze()  # Inherited garbage must not close descriptors whose numbers are used again.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.chdir("/")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), 1)
        os.dup2(1, 2)
        os.closerange(3, keep)
        os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))
        import_module(module).main(*arguments)
        db.disconnect()
        os._exit(0)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)  # Never back into the caller's code.
