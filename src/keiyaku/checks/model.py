"""One check, as a contract or the settings define it. Journals store it, so it is a format."""

from msgspec import Struct

DEFAULT_TIMEOUT = 30 * 60.0


class Check(Struct, frozen=True):
    name: str  # "check 2" in a document; its key in the settings.
    script: str
    shell: str = "bash"
    timeout: float = DEFAULT_TIMEOUT
    hidden: bool = False
    proves: bool = False
    files: str = ""  # Names our copy of --hidden-dir.
