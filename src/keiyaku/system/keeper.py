"""Runs one command, and sees that nothing it started outlives it or its owner.

    python -I -S keeper.py OWNER_PID LOCK_FILE PROGRAM [ARGUMENT]...

This does for an unconfined command what a PID namespace does for a confined one. Signalling a
process group would not do: agents give each tool command a group of its own. On Linux, orphans
are handed to the keeper, so they can be found however they detached. SIGTERM ends everything.

It holds LOCK_FILE (unless that is empty) until the last process is gone. It runs without
site-packages so that it starts quickly, and so imports only the standard library. For the same
reason it uses `_signal`: the wrapper's enums take a third of the time that it needs to start.
"""

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import fcntl
import os
import select
import sys

PR_SET_CHILD_SUBREAPER = 36
OWNER_CHECK_SECONDS = 0.1
STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def main(owner: int, lock: str, argv: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if lock:
        fcntl.flock(os.open(lock, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, *STOPS):
        signal.signal(number, lambda *_: None)
    try:
        # Python ignores these two signals, and a child would inherit that.
        restored = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=restored)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    try:
        return watch(child, owner, signals)
    finally:
        end_all(child)


def watch(child: int, owner: int, signals: int) -> int:
    while os.getppid() == owner:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            if code < 0:  # A signal ended it. This is how a shell would say so.
                return 128 - code
            return code
        if pid != 0:  # An orphan has ended, and there may be more.
            continue
        woken, _, _ = select.select([signals], [], [], OWNER_CHECK_SECONDS)
        if woken and set(os.read(signals, 256)) & set(STOPS):
            break
    return 128 + int(signal.SIGTERM)


def end_all(group: int) -> None:
    kill(-group)
    try:
        while True:
            # Each death hands us its children. An unreaped child's pid cannot have been reused.
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in children():
                    kill(pid)
                os.waitpid(-1, 0)
    except ChildProcessError:
        return


def children() -> list[int]:
    if sys.platform != "linux":
        return []
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except OSError:
            continue
        if parent == os.getpid():
            found.append(int(pid))
    return found


def kill(pid: int) -> None:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
