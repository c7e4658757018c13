"""Rust with cargo."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import leavings
from keiyaku.init.toolchains.model import TESTS, Toolchain
from keiyaku.settings import Hook

INPUTS = ("Cargo.lock", "**/Cargo.toml", ".cargo", "rust-toolchain*")


def find(tree: Tree) -> Toolchain | None:
    manifest = tree.read("Cargo.toml")
    if manifest is None:
        return None
    setup = []
    notes = leavings.notes(tree, "/target")
    if "Cargo.lock" in tree.entries:  # Without one, a fetch would write it into each worktree.
        setup.append(Hook(("cargo", "fetch", "--locked"), inputs=INPUTS))
    elif leavings.notes(tree, "Cargo.lock"):
        notes.append("commit Cargo.lock or ignore it, or it will be delivered with the work")
    tests = "cargo test"
    if "[workspace" in manifest:
        tests += " --workspace"
    return Toolchain("cargo", "cargo", setup, {TESTS: tests}, notes)
