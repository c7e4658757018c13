"""How long work tells its caller what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(line: str) -> None:
    """For a caller that wants no progress."""
