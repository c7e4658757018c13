"""The process around a command. Most live so briefly that Python's housekeeping would show."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress


def main() -> None:
    if sys.platform == "win32":
        sys.exit("Keiyaku needs Linux or macOS. On Windows, run it inside WSL.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    gc.disable()  # Importing makes many objects, and no garbage.
    from keiyaku.cli.main import main as respond
    from keiyaku.system import forking

    forking.allow()
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    # Exit handlers run last to first, once threads have ended: only the teardown is skipped.
    codes: list[int] = []
    atexit.register(_leave, codes)
    codes.append(respond())
    sys.exit(*codes)


def _leave(codes: list[int]) -> None:
    with suppress(OSError, AttributeError):  # Python reports a stream that cannot be written.
        sys.stdout.flush()
        sys.stderr.flush()
        if codes:
            os._exit(codes[0])


if __name__ == "__main__":
    main()
