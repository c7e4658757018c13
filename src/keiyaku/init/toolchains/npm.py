"""JavaScript with npm, which is also what a package with no lock file gets."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import node
from keiyaku.init.toolchains.model import Toolchain

LOCKS = ("package-lock.json", "npm-shrinkwrap.json")


def find(tree: Tree) -> Toolchain | None:
    if "package.json" not in tree.entries:
        return None
    if any(lock in tree.entries for lock in LOCKS):
        return node.toolchain(tree, ["npm", "ci"], LOCKS)
    return node.toolchain(tree, ["npm", "install", "--no-package-lock"], LOCKS)
