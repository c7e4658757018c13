"""JavaScript with Yarn. Its first version and the later ones spell a frozen install differently."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import node
from keiyaku.init.toolchains.model import Toolchain

INPUTS = ("yarn.lock", ".yarnrc", ".yarnrc.yml", ".yarn")


def find(tree: Tree) -> Toolchain | None:
    if not node.is_managed_by(tree, "yarn", "yarn.lock"):
        return None
    if "__metadata:" in (tree.read("yarn.lock") or ""):
        return node.toolchain(tree, ["yarn", "install", "--immutable"], INPUTS)
    return node.toolchain(tree, ["yarn", "install", "--frozen-lockfile"], INPUTS)
