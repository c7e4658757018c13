"""The process around a command."""

import gc
import io
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("Keiyaku needs Linux or macOS. On Windows, run it inside WSL.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")

    # Nearly all that is made at the start lives to the end, so to search it for garbage is waste.
    gc.set_threshold(100_000)
    # These modules need `fcntl`, so they are imported after Windows has been turned away.
    from keiyaku.cli.main import main as run_command
    from keiyaku.system import forking

    forking.allow()
    exit_code = run_command()
    gc.freeze()  # Otherwise Python searches every object for garbage as it exits.
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
