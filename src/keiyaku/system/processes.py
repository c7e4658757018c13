"""Starting processes that must not outlive us."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path


def kept(argv: Sequence[str], lock: Path | None = None) -> list[str]:
    """`argv` under a keeper (see keeper.py). This process must be the one that starts it."""
    keeper = str(Path(__file__).with_name("keeper.py"))
    return [sys.executable, "-I", "-S", keeper, str(os.getpid()), str(lock or ""), *argv]
