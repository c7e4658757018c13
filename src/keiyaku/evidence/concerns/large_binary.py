"""A large binary file cannot be reviewed, and stays in the history for good."""

from keiyaku.evidence.concerns.model import Concern, quoting
from keiyaku.system.text import MIB


def find(path: str, size: int, content: str | None) -> Concern | None:
    """`content` is None if the file was too large to read, and then it counts as binary."""
    if content is not None and "\0" not in content[:8000]:  # Git's own test.
        return None
    return quoting("large-binary", path, 1, f"({size / MIB:.1f} MiB)", True)
