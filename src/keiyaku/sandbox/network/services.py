"""The services that listen on this machine."""

from contextlib import suppress
from pathlib import Path

_LISTEN = "0A"  # A socket's state, as proc_net_tcp(5) numbers it.


def listening_ports() -> set[int]:
    """The TCP ports, on Linux. Elsewhere there are no such tables, and the answer is empty."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError):
            for row in Path(table).read_text().splitlines()[1:]:
                _, local, _, state = row.split()[:4]
                if state == _LISTEN:
                    ports.add(int(local.rpartition(":")[2], 16))
    return ports
