"""All the toolchains, and which of them a project gets."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import cargo, go, make, npm, pip, pnpm, poetry, uv, yarn
from keiyaku.init.toolchains.model import TESTS, Toolchain

# Of each language, the first that recognises the project is taken.
LANGUAGES = (
    (uv.find, poetry.find, pip.find),
    (pnpm.find, yarn.find, npm.find),
    (go.find,),
    (cargo.find,),
)


def find(tree: Tree) -> list[Toolchain]:
    """A Makefile mostly calls one of the others, so it counts only if none of them has tests."""
    found = []
    for finders in LANGUAGES:
        toolchain = next(filter(None, (finder(tree) for finder in finders)), None)
        if toolchain and toolchain.checks:
            found.append(toolchain)
    if not any(TESTS in toolchain.checks for toolchain in found):
        found += filter(None, [make.find(tree)])
    return found
