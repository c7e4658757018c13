"""JavaScript with pnpm."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import node
from keiyaku.init.toolchains.model import Toolchain

INPUTS = ("pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs")


def find(tree: Tree) -> Toolchain | None:
    if not node.is_managed_by(tree, "pnpm", "pnpm-lock.yaml"):
        return None
    if "pnpm-lock.yaml" not in tree.entries:
        return node.toolchain(tree, ["pnpm", "install", "--no-lockfile"], INPUTS)
    return node.toolchain(tree, ["pnpm", "install", "--frozen-lockfile"], INPUTS)
