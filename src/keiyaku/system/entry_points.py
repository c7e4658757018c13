"""Asking whether other packages offer entry points, without the cost of `importlib.metadata`."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def is_offered(group: str) -> bool:
    """Whether an installed package has one. See docs/speed.md for why this reads the files."""
    return f"[{group}]".encode() in _declarations()


@cache
def _declarations() -> bytes:
    texts = []
    for directory in filter(os.path.isdir, sys.path):
        for name in os.listdir(directory):
            if not name.endswith(".dist-info"):
                continue
            with suppress(OSError):
                texts.append(Path(directory, name, "entry_points.txt").read_bytes())
    return b"\n".join(texts)
