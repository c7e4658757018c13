"""Turning any exception into an error that a user can act on, and logging those that are bugs."""

import errno
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from keiyaku.errors import Fault, KeiyakuError, Usage
from keiyaku.system.files import keiyaku_home, write_atomically
from keiyaku.system.secrets import Secrets

MOST_LOGS = 50
# Python has no class of its own for these, and `ulimit -v` causes both.
NO_MEMORY_WORDS = ("can't start new thread", "failed to map segment from shared object")
NO_MEMORY_HINT = "raise the limits (see `ulimit -v` and `ulimit -u`), or run fewer jobs at once"


def as_ours(error: Exception) -> KeiyakuError:
    """What a user is told of any exception."""
    if isinstance(error, KeiyakuError):
        return error
    if isinstance(error, OverflowError):  # For SQLite, or for a clock.
        return Usage("usage", f"a number is too large: {error}")
    if _is_out_of_memory(error):
        cause = str(error) or "an allocation failed"
        return Fault("system", f"there is no memory or no thread left: {cause}", NO_MEMORY_HINT)
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return Fault("system", str(error), "raise `ulimit -n`, or run fewer jobs at once")
    if isinstance(error, OSError):
        return Fault("system", str(error))
    encoding = sys.getfilesystemencoding()
    if isinstance(error, UnicodeError) and encoding != "utf-8":
        message = f"this locale's encoding is {encoding}, which cannot hold the text: {error}"
        return Fault("locale", message, "use a UTF-8 locale, or set PYTHONUTF8=1")
    return Fault("internal", f"{type(error).__name__}: {error}", _log(error))


def report_uncaught() -> None:
    """Have a background process say, in its own log, which versions a traceback came from."""

    def hook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        # The disk may be full. Whoever reports an error must still get on to dealing with it.
        with suppress(OSError):
            print(_describe(error), file=sys.stderr, flush=True)

    sys.excepthook = hook


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    return any(words in str(error) for words in NO_MEMORY_WORDS)


def _log(error: Exception) -> str:
    """Write the crash to a file of its own. Returns the hint that names the file."""
    directory = keiyaku_home() / "crashes"
    moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    path = directory / f"{moment}-{os.urandom(3).hex()}.log"
    try:
        write_atomically(path, _describe(error).encode(errors="replace"), 0o600)
        _remove_oldest(directory)
    except OSError as problem:
        return (
            f"this is a bug in Keiyaku, and its log could not be written ({problem}); "
            "KEIYAKU_DEBUG=1 shows where it is"
        )
    return f"this is a bug in Keiyaku; its traceback is in {path}"


def _remove_oldest(directory: Path) -> None:
    for log in sorted(directory.glob("*.log"))[:-MOST_LOGS]:
        log.unlink(missing_ok=True)


def _describe(error: BaseException) -> str:
    # Only a crash needs these, and together they take longer to load than most commands run.
    import platform
    import sqlite3
    import subprocess
    import traceback
    from importlib.metadata import version

    lines = [
        f"keiyaku {version('keiyaku')}",
        f"Python {platform.python_version()} at {sys.executable}",
        f"SQLite {sqlite3.sqlite_version}",
        subprocess.getoutput("git --version"),
        platform.platform(),
        "",
        "".join(traceback.format_exception(error)),
    ]
    return Secrets(os.environ).redact("\n".join(lines))
