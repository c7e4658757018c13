"""What the program that confines itself with `nono-py` is told. Paths are real, and are bytes."""

from msgspec import Struct


class Plan(Struct, frozen=True, kw_only=True):
    workdir: bytes
    read: list[bytes]
    write: list[bytes]
    hide: list[bytes]  # Each lies inside a readable directory, and may hold other grants.
    links: list[bytes]  # Those on the way to the granted paths.
    network: str  # "web", "host" or "closed".
    open_ports: list[int]  # The proxy's, and any others that it may use on this machine.
    processes: int
    file_bytes: int
