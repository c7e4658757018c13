"""What a sandboxed process sees at one path."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

# At one path, a later kind in this list wins.
Kind = Literal["link", "show", "write", "protect", "mask", "replace", "replace-writable"]


class Mount(Struct, frozen=True):
    """What is seen at `path`. All else is read-only, and a deeper mount overrides a shallower.

    `show` and `protect` are both read-only, but `protect` wins over `write`. `mask` is an empty
    directory, `replace` shows `source` instead, and `link` is a symbolic link to it.
    """

    kind: Kind
    path: Path
    source: Path | None = None
