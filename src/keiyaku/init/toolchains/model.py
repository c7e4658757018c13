"""What a toolchain proposes."""

from msgspec import Struct

from keiyaku.settings import Hook

TESTS = "tests"


class Toolchain(Struct, frozen=True):
    name: str
    program: str  # It must be on PATH.
    setup: list[Hook]
    checks: dict[str, str]
    notes: list[str] = []
