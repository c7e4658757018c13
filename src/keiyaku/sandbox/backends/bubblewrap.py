"""Bubblewrap: the process gets a file system, a loopback and process ids of its own."""

import os
import pwd
import shutil
import subprocess
import sys
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from keiyaku.sandbox.backends import bubblewrap_mounts, early_flush, trials
from keiyaku.sandbox.backends.listeners import Listeners
from keiyaku.sandbox.model import Needs, Policy, Rule
from keiyaku.system.files import remove_tree

if TYPE_CHECKING:
    from keiyaku.sandbox.network.gateway import Gateway

ISOLATION = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
INSIDE = Path("/run/keiyaku")
# Above the range that Linux hands out, and no program's default, so that no test wants it.
PROXY_PORT = 61080
FIRST_UNPRIVILEGED_PORT = 1024
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    name = "bubblewrap"
    can_remap = True

    def missing(self) -> str | None:
        if sys.platform != "linux":
            return "bubblewrap runs only on Linux"
        if not _program():
            return "bubblewrap is not installed"
        return None

    def identity(self) -> Hashable:
        program = _program()
        assert program
        return program, os.stat(program).st_ctime_ns

    def explain(self, failure: str) -> str:
        # AppArmor lets the namespace be made, and then refuses all that is done in it.
        like_apparmor = "uid map" in failure or "RTM_NEWADDR" in failure
        with suppress(OSError):
            like_apparmor = APPARMOR_SWITCH.read_text().strip() == "1"
        if like_apparmor:
            cause = "AppArmor or a container does not let it use a user namespace"
        elif "namespace" in failure:
            cause = "this machine or container does not let it make namespaces"
        else:
            cause = "it cannot run here"
        return f"bubblewrap is installed, but {cause} ({failure or 'it gave no reason'})"

    def gaps(self) -> list[str]:
        if os.getuid() == 0:
            return ["Linux does not hold root to the limit on processes"]
        return []

    def can_layer(self, changes: Path) -> bool:
        device = changes.stat().st_dev
        if device not in _overlays_work:
            failure = trials.failure_of(lambda: _try_overlay(changes), self.identity(), device)
            _overlays_work[device] = failure is None
        return _overlays_work[device]

    def open(self, place: Path, gateway: "Gateway | None") -> "BubblewrapCell":
        return BubblewrapCell(place, gateway)


class BubblewrapCell:
    def __init__(self, place: Path, gateway: "Gateway | None") -> None:
        self._place = place
        self._own = place / f"bubblewrap-{os.urandom(4).hex()}"
        (self._own / "inside").mkdir(mode=0o700, parents=True)
        self._listeners = None
        self._ports: list[int] = []
        self._layers: set[Rule] = set()
        self._flush: threading.Timer | None = None
        self.proxy_port: int | None = None
        if gateway and gateway.network.reach != "host":
            self.proxy_port = PROXY_PORT
            self._ports = [PROXY_PORT, *gateway.machine_ports]
            self._listeners = Listeners(gateway)
            self._listeners.collect_at(self._own / "inside/sockets", self._ports)

    def needs(self, home: Path) -> Needs:
        inside = self._own / "inside"
        shutil.copyfile(Path(__file__).with_name("bubblewrap_entry.py"), inside / "entry.py")
        (inside / "passwd").write_bytes(_passwd_with_home(home))
        tmp = (self._place / "tmp").resolve()
        rules = [
            Rule("replace", INSIDE, inside),
            Rule("replace-writable", Path("/tmp"), tmp),
            Rule("replace-writable", Path("/var/tmp"), tmp),
        ]
        if os.path.isfile("/etc/passwd"):
            rules.append(Rule("replace", Path("/etc/passwd").resolve(), inside / "passwd"))
        return Needs(rules=rules, env={"TMPDIR": "/tmp"})

    def check(self, policy: Policy) -> None:
        """Bubblewrap can give all that a policy can ask."""

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        self._layers.update(rule for rule in policy.rules if rule.kind == "layer")
        flags = [*ISOLATION, *bubblewrap_mounts.flags(policy.rules, self._own)]
        if self._layers and not self._flush:
            self._flush = early_flush.schedule([r.changes for r in self._layers if r.changes])
        if policy.network.reach != "host":
            flags.append("--unshare-net")
        if any(port < FIRST_UNPRIVILEGED_PORT for port in self._ports):
            flags += ["--cap-add", "CAP_NET_BIND_SERVICE"]  # It holds only on its own loopback.
        entry = [
            *(os.path.realpath(sys.executable), "-I", "-S", str(INSIDE / "entry.py")),
            ",".join(map(str, self._ports)),
            str(policy.limits.processes),
            str(policy.limits.file_bytes),
        ]
        return [_program() or "bwrap", *flags, "--chdir", str(policy.workdir), "--", *entry, *argv]

    def close(self) -> None:
        if self._flush:
            self._flush.cancel()
        if self._listeners:
            self._listeners.close()
        for layer in self._layers:
            remove_tree(bubblewrap_mounts.work_directory(layer, self._own))
        remove_tree(self._own)


_overlays_work: dict[int, bool] = {}  # By the device that would hold the changes.


def _program() -> str | None:
    return _find(os.environ.get("KEIYAKU_BWRAP") or "bwrap", os.environ.get("PATH"))


@cache
def _find(name: str, path: str | None) -> str | None:
    found = shutil.which(name, path=path)
    if not found:
        return None
    return os.path.abspath(found)


def _try_overlay(directory: Path) -> str | None:
    """They take bubblewrap 0.11, and a file system that can hold an overlay's changes."""
    trial = directory / f".trial-{os.urandom(4).hex()}"
    lower, upper, work = (str(trial / name) for name in ("lower", "upper", "work"))
    try:
        for path in (lower, upper, work):
            os.makedirs(path)
        overlay = ["--overlay-src", lower, "--overlay", upper, work, lower]
        argv = [_program() or "bwrap", *ISOLATION, "--ro-bind", "/", "/", *overlay]
        done = subprocess.run(
            [*argv, "/bin/sh", "-c", ': > "$0/file"', lower],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if done.returncode:
            return done.stderr.decode(errors="replace")
        return None
    finally:
        remove_tree(trial)


def _passwd_with_home(home: Path) -> bytes:
    """Java and ssh take the home from this file, and not from $HOME."""
    try:
        user = pwd.getpwuid(os.getuid())
        name = user.pw_name
        shell = user.pw_shell
    except KeyError:  # A container's user may have no entry.
        name = "user"
        shell = "/bin/sh"
    lines = [os.fsencode(f"{name}:x:{os.getuid()}:{os.getgid()}::{home}:{shell}")]
    with suppress(OSError):
        others = Path("/etc/passwd").read_bytes().splitlines()
        lines += [line for line in others if not line.startswith(os.fsencode(f"{name}:"))]
    return b"\n".join(lines) + b"\n"
