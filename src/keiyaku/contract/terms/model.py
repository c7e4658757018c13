"""What a contract asks for."""

from msgspec import Struct

from keiyaku.checks.model import Check


class Terms(Struct, frozen=True):
    title: str
    objective: str
    document: str
    public: str  # The document less its hidden checks: all that a worker may see.
    region: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    test_changes: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    hidden_files: str = ""
    waives_proof: bool = False


class Arc(Struct, frozen=True):
    """A named chapter of the work."""

    title: str
    objective: str
    brief: str
