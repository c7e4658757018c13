"""Go."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains.model import TESTS, Toolchain
from keiyaku.settings import Hook

INPUTS = ("**/go.mod", "**/go.sum", "go.work", "go.work.sum")


def find(tree: Tree) -> Toolchain | None:
    if "go.mod" not in tree.entries:
        return None
    setup = []
    if "go.sum" in tree.entries and not tree.has_directory("vendor"):
        setup.append(Hook(("go", "mod", "download"), inputs=INPUTS))
    return Toolchain("Go", "go", setup, {TESTS: "go test ./...", "lint": "go vet ./..."})
