"""The program that confines itself with `nono-py`, and then becomes the command.

Its arguments are the file that holds its `Plan`, and then the command.
"""

import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

import nono_py
from msgspec import msgpack

from keiyaku.sandbox.backends import landlock, seatbelt
from keiyaku.sandbox.backends.bubblewrap_entry import lower
from keiyaku.sandbox.backends.nono_plan import Plan


def main() -> None:
    plan = msgpack.decode(Path(sys.argv[1]).read_bytes(), type=Plan)
    argv = sys.argv[2:]
    os.chdir(plan.workdir)
    capabilities = nono_py.CapabilitySet()
    _allow(capabilities, plan.read, nono_py.AccessMode.READ)
    _allow(capabilities, plan.write, nono_py.AccessMode.READ_WRITE)
    if sys.platform == "darwin":
        _confine_on_macos(capabilities, plan)
    else:
        _confine_on_linux(capabilities, plan)
    lower(resource.RLIMIT_FSIZE, plan.file_bytes)
    # Python ignores these two signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _allow(
    capabilities: nono_py.CapabilitySet, paths: list[bytes], mode: nono_py.AccessMode
) -> None:
    for path in map(os.fsdecode, paths):
        with suppress(FileNotFoundError):  # It has gone since the plan was made.
            if os.path.isdir(path):
                capabilities.allow_path(path, mode)
            else:
                capabilities.allow_file(path, mode)


def _confine_on_linux(capabilities: nono_py.CapabilitySet, plan: Plan) -> None:
    # The limit counts all of the user's threads, and not only those in the sandbox.
    lower(resource.RLIMIT_NPROC, landlock.threads_running() + plan.processes)
    second_layer = landlock.prepare_second_layer(plan)
    if plan.network == "closed":
        capabilities.block_network()
        for port in plan.open_ports:
            capabilities.allow_localhost_port(port)
        nono_py.apply_seccomp(capabilities)  # Landlock alone would let UDP out.
    else:
        nono_py.apply(capabilities)
    landlock.apply(second_layer)
    landlock.drop_capabilities()


def _confine_on_macos(capabilities: nono_py.CapabilitySet, plan: Plan) -> None:
    # macOS has a limit of its own on each user's processes, which is lower than ours.
    for rule in seatbelt.extra_rules(plan):
        capabilities.platform_rule(rule)
    if plan.network != "host":
        capabilities.block_network()
        for port in plan.open_ports:
            capabilities.allow_localhost_port(port)
    if plan.network == "web":  # For a test's own servers.
        capabilities.allow_localhost_port(seatbelt.ANY_LOOPBACK_PORT)
    nono_py.apply(capabilities)
