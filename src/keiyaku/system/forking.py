"""Starting one of our modules in a copy of this process, which spares it Python's start-up."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

_allowed = False


def allow() -> None:
    """Said by our own command line. A program that uses the SDK is not ours to copy."""
    global _allowed
    _allowed = sys.platform == "linux"


def fork_detached(module: str, arguments: Sequence[str], log: Path, keep: int) -> bool:
    """Call the module's `main` as `spawn_detached` would, or say that a fork is not safe now.

    Of our descriptors, and so of our locks and our caller's pipes, the child has only `keep`.
    """
    import threading

    from keiyaku.system import db

    # A child would believe that it had the locks of every thread and every open connection.
    if not (_allowed and keep > 2 and threading.active_count() == 1 and db.disconnect()):
        return False
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        _become(module, arguments, log, keep)
    threading.Thread(target=os.waitpid, args=(child, 0), daemon=True).start()
    return True


def _become(module: str, arguments: Sequence[str], log: Path, keep: int) -> NoReturn:
    import signal

    from keiyaku.system import db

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
