"""A Makefile's targets."""

import re

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains.model import TESTS, Toolchain

# In the order in which make looks for them.
FILES = ("GNUmakefile", "makefile", "Makefile")
TARGETS = {TESTS: ("test", "tests", "check"), "lint": ("lint",)}


def find(tree: Tree) -> Toolchain | None:
    text = next(filter(None, map(tree.read, FILES)), "")
    defined = " ".join(re.findall(r"(?m)^(\w[^:=#\n]*):(?!:?=)", text)).split()
    checks: dict[str, str] = {}
    for check, targets in TARGETS.items():
        for target in targets:
            if target in defined:
                checks.setdefault(check, f"make {target}")
    if not checks:
        return None
    return Toolchain("make", "make", [], checks)
