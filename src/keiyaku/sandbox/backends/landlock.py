"""What is particular to Linux in the `nono` back end.

`nono-py` grants whole directories, and either all ports or a short list. A process may be under
several Landlock layers, and gets only what all of them allow. So a second layer, made here with
the system calls of landlock(7), takes away three things:

- the files in a hidden directory, while the directories above it can still be listed;
- the TCP ports on which this machine's services listen, while a test's own servers still work;
- Unix sockets that were made outside the sandbox, such as Docker's and the session bus.
"""

import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from keiyaku.sandbox.backends.nono_plan import Plan
from keiyaku.sandbox.network import services

NAME = "Landlock"
READABLE = ("/proc",)
WRITABLE = """
    /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts /dev/shm
""".split()

# The first version of Landlock's interface that controls each thing.
TRUNCATION = 3
TCP = 4
SIGNALS = 6
UNIX_SOCKETS = 9

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_RULE_PATH = 1
_RULE_PORT = 2
_READ_FILE = 1 << 2
_REFER = 1 << 13
_RESOLVE_UNIX = 1 << 16
_CONNECT_TCP = 1 << 1
_CAPABILITIES_VERSION_3 = 0x20080522
FIRST_UNPRIVILEGED_PORT = 1024


def version() -> int:
    """Of the kernel's Landlock interface; 0 if there is none."""
    if sys.platform != "linux":
        return 0
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def missing() -> str | None:
    if version() == 0:
        return "this kernel has no Landlock, or has it turned off"
    if version() < TRUNCATION:
        return "before Linux 6.2, Landlock cannot stop a process from emptying a file"
    return None


def can_close_network() -> bool:
    return version() >= TCP


def gaps() -> list[str]:
    found = [
        "the loopback, /dev/shm and the list of processes are shared with this machine",
        "the modes and times of your files can be changed, and a worktree's .git file replaced",
    ]
    if version() >= TCP:
        found.append(
            "a service that starts after a sandbox does is in its reach, as are UDP and other "
            "machines' ports from 1024 up"
        )
    else:
        found.append("before Linux 6.7, every service and address is in reach")
    if version() < SIGNALS:
        found.append("before Linux 6.12, your other processes can be sent signals")
    if version() < UNIX_SOCKETS:
        found.append("on this kernel, Unix sockets such as Docker's and the session's are in reach")
    if os.getuid() == 0:
        found.append("Linux does not hold root to the limit on processes")
    return found


def prepare_second_layer(plan: Plan) -> int:
    """A ruleset to `apply`. It is made first, since the first layer limits what can be listed."""
    # A layer that did not name REFER would forbid every move between two directories.
    on_files = _READ_FILE | _REFER
    on_ports = 0
    if plan.network != "host" and version() >= UNIX_SOCKETS:
        on_files |= _RESOLVE_UNIX
    if plan.network == "web" and version() >= TCP:
        on_ports = _CONNECT_TCP
    handled = struct.pack("=QQ", on_files, on_ports)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)

    _allow_path(ruleset, Path("/"), _REFER)
    hidden = {Path(os.fsdecode(path)) for path in plan.hide}
    for granted in (Path(os.fsdecode(path)) for path in (*plan.read, *plan.write)):
        if granted.is_socket():
            _allow_path(ruleset, granted, on_files & ~_REFER)
        for path in _around(granted, hidden):
            _allow_path(ruleset, path, _READ_FILE)
    if on_ports:
        free = set(range(FIRST_UNPRIVILEGED_PORT, 1 << 16)) - services.listening_ports()
        for port in free | set(plan.open_ports):
            _call(_ADD_RULE, ruleset, _RULE_PORT, struct.pack("=QQ", _CONNECT_TCP, port), 0)
    return ruleset


def apply(ruleset: int) -> None:
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def drop_capabilities() -> None:
    """With its capabilities, root could read the variables of processes outside the sandbox.

    Landlock has already set `no_new_privs`, so running a program does not bring them back.
    """
    header = struct.pack("=Ii", _CAPABILITIES_VERSION_3, 0)
    if _libc().capset(header, bytes(24)) != 0:
        raise OSError(_errno(), "cannot drop capabilities")


def threads_running() -> int:
    """On the whole machine, which is at least as many as the user has."""
    entities = Path("/proc/loadavg").read_text().split()[3]
    return int(entities.partition("/")[2])


def _around(path: Path, hidden: set[Path]) -> Iterator[Path]:
    """The fewest paths that cover all of `path` but what is hidden in it."""
    if path in hidden:
        return
    inside = {each for each in hidden if path in each.parents}
    if not inside:
        yield path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            yield from _around(entry, inside)


def _allow_path(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:  # It has gone, or the user cannot reach it either.
        return
    try:
        # What a link leads to is judged where it really is.
        if not stat.S_ISLNK(os.fstat(descriptor).st_mode):
            _call(_ADD_RULE, ruleset, _RULE_PATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


@cache
def _libc() -> Any:
    import ctypes  # Every delivery imports this module, though most use bubblewrap.

    return ctypes.CDLL(None, use_errno=True)


def _errno() -> int:
    import ctypes

    return ctypes.get_errno()


def _call(number: int, *arguments: object) -> int:
    result = int(_libc().syscall(number, *arguments))
    if result < 0:
        code = _errno()
        raise OSError(code, f"Landlock: {os.strerror(code)}")
    return result
