"""Landlock on Linux and Seatbelt on macOS, through the `nono-py` library.

Neither can show one path at another, so the process sees this machine's own file system, and is
refused what it was not granted. It shares this machine's loopback too.
"""

import os
import sys
from collections.abc import Hashable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import msgpack

from keiyaku.errors import Refused
from keiyaku.sandbox import private, rules
from keiyaku.sandbox.backends import landlock, seatbelt
from keiyaku.sandbox.backends.listeners import Listeners
from keiyaku.sandbox.backends.nono_plan import Plan
from keiyaku.sandbox.model import Needs, Policy, Rule
from keiyaku.system.files import write_atomically

if TYPE_CHECKING:
    from keiyaku.sandbox.network.gateway import Gateway

START = """
import sys
sys.path += sys.argv.pop(1).split(":")
from keiyaku.sandbox.backends.nono_entry import main
main()
"""
SYSTEM = seatbelt if sys.platform == "darwin" else landlock


class Nono:
    name = SYSTEM.NAME
    can_remap = False

    def missing(self) -> str | None:
        if find_spec("nono_py") is None:
            return f"{self.name} needs the nono-py package, which is not installed"
        reason: str | None = SYSTEM.missing()
        return reason

    def identity(self) -> Hashable:
        return sys.executable

    def explain(self, failure: str) -> str:
        last_line = failure.rpartition("\n")[2]
        return f"{self.name} cannot confine a process here ({last_line})"

    def gaps(self) -> list[str]:
        return list(SYSTEM.gaps())

    def can_layer(self, changes: Path) -> bool:
        return False

    def open(self, place: Path, gateway: "Gateway | None") -> "NonoCell":
        return NonoCell(place, gateway)


class NonoCell:
    def __init__(self, place: Path, gateway: "Gateway | None") -> None:
        self._place = place
        self._plan_file = place / f"plan-{os.urandom(4).hex()}"
        self._listeners = None
        self._open_ports: list[int] = []
        self.proxy_port: int | None = None
        if gateway and gateway.network.reach != "host":
            self._listeners = Listeners(gateway)
            self.proxy_port = self._listeners.listen_here()
            self._open_ports = [self.proxy_port, *gateway.machine_ports]

    def needs(self, home: Path) -> Needs:
        tmp = (self._place / "tmp").resolve()
        short = private.short_name(tmp)
        wanted = [Rule("write", short)]
        wanted += [Rule("read", Path(path)) for path in SYSTEM.READABLE]
        wanted += [Rule("write", Path(path)) for path in SYSTEM.WRITABLE]
        return Needs(rules=wanted, env={"TMPDIR": str(short)})

    def check(self, policy: Policy) -> None:
        self._plan(policy)

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        write_atomically(self._plan_file, msgpack.encode(self._plan(policy)), 0o600, durable=False)
        # `-I` keeps the working directory and PYTHONPATH, which the worker can write, out of a
        # program that starts unconfined. So it is told where our own modules are.
        search = os.pathsep.join(path for path in sys.path if path.endswith("-packages"))
        search = os.pathsep.join([str(Path(__file__).parents[3]), search])
        return [sys.executable, "-I", "-S", "-c", START, search, str(self._plan_file), *argv]

    def close(self) -> None:
        if self._listeners:
            self._listeners.close()
        self._plan_file.unlink(missing_ok=True)

    def _plan(self, policy: Policy) -> Plan:
        settled, links = rules.settle(policy.rules)
        paths: dict[str, list[bytes]] = {"read": [], "write": [], "protect": [], "hide": []}
        for path, rule in settled.items():
            _require_possible(rule, rules.above(settled, path))
            paths[rule.kind].append(bytes(path))
        network = policy.network
        closed = network.reach not in ("web", "host")
        if closed and not SYSTEM.can_close_network():
            message = f"{SYSTEM.NAME} cannot turn the network off on this kernel"
            raise Refused("cannot-confine", message, "use Linux 6.7 or newer, or bubblewrap")
        open_ports = list(self._open_ports)
        if network.own_port:
            open_ports.append(network.own_port)
        return Plan(
            workdir=bytes(policy.workdir),
            read=paths["read"] + paths["protect"],
            write=paths["write"],
            hide=paths["hide"],
            links=[bytes(path) for path in links],
            network="closed" if closed else str(network.reach),
            open_ports=open_ports,
            processes=policy.limits.processes,
            file_bytes=policy.limits.file_bytes,
        )


def _require_possible(rule: Rule, outer: Rule | None) -> None:
    hint = "open less for writing, or use bubblewrap, which can"
    if rule.kind not in ("read", "write", "protect", "hide"):
        message = f"{SYSTEM.NAME} cannot show {rule.source} at {rule.path}"
        raise Refused("cannot-confine", message, hint)
    if outer and rules.can_write(outer) and rule.kind in ("protect", "hide"):
        message = f"{SYSTEM.NAME} cannot open {outer.path} for writing and guard {rule.path}"
        raise Refused("cannot-confine", message, hint)
