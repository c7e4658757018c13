"""What a contract asks for."""

import hashlib

import msgspec
from msgspec import Struct

DEFAULT_TIMEOUT = 30 * 60.0


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()


class Check(Struct, frozen=True):
    name: str  # "check 2" in a document; its key in the settings.
    script: str
    shell: str = "bash"
    timeout: float = DEFAULT_TIMEOUT
    hidden: bool = False
    proves: bool = False
    files: str = ""  # Names our copy of --hidden-dir.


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


class Arc(Struct, frozen=True):
    """A named chapter of the work."""

    title: str
    objective: str
    brief: str
