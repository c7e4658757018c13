"""Which file holds a Rust test. Runners name only its binary and its module."""

import posixpath
import re
from functools import cached_property
from typing import Any

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.tests.rust_items import ModuleTree

_USUAL_DIRECTORIES = {"test": "tests", "bin": "src/bin", "example": "examples", "bench": "benches"}


class RustSources:
    def __init__(self, tree: Directory) -> None:
        self._tree = tree
        self._modules = ModuleTree(tree.read)

    def file_of(self, root: str, test: str) -> str:
        if not root:
            return ""
        return self._modules.file_of(root, test)

    def root_of_binary(self, binary: str, printed: str) -> str:
        """The root file of a test binary such as `it-0a1b`, from the checkout's root.

        Cargo prints it from the package's directory, and does not say which package that is.
        The list of sources that rustc writes beside the binary has it from the workspace's root.
        """
        for path in self._tree.ending_with(f"{binary}.d"):
            first = re.match(r".*?\.d: ((?:\\ |\S)+)", self._tree.read(path) or "")
            if first:
                return self._tree.find(first[1].replace("\\ ", " "), near=path) or printed
        crate = binary.rpartition("-")[0]
        for package, manifest in self._manifests.items():
            root = posixpath.join(posixpath.dirname(manifest), printed)
            if package.replace("-", "_") == crate and self._tree.has(root):
                return root
        return self._tree.find(printed) or printed

    def root_of_target(self, package: str, kind: str, name: str) -> str:
        """The root file of a package's library, or of its target of this kind and name."""
        manifest = self._manifests.get(package)
        if manifest is None:
            return ""
        declared = self._parsed(manifest).get(kind)
        if kind == "lib":
            places = ["src/lib.rs"]
            declared = [declared]
        else:
            directory = _USUAL_DIRECTORIES.get(kind, kind)
            places = [f"{directory}/{name}.rs", f"{directory}/{name}/main.rs"]
        if kind == "bin":
            places.append("src/main.rs")
        if isinstance(declared, list):
            for target in declared:
                has_path = isinstance(target, dict) and "path" in target
                if has_path and (kind == "lib" or target.get("name") == name):
                    places = [str(target["path"])]
        for place in places:
            root = posixpath.normpath(posixpath.join(posixpath.dirname(manifest), place))
            if self._tree.has(root):
                return root
        return ""

    def file_of_error(self, package: str, printed: str) -> str:
        """Rustc prints paths from the root of the package's workspace."""
        return self._tree.find(printed, near=self._manifests.get(package, ""))

    @cached_property
    def _manifests(self) -> dict[str, str]:
        """By the name of the package. A copy deeper in the checkout gives way."""
        found: dict[str, str] = {}
        for path in sorted(self._tree.ending_with("Cargo.toml"), key=lambda p: p.count("/")):
            package = self._parsed(path).get("package")
            if isinstance(package, dict):
                found.setdefault(str(package.get("name")), path)
        return found

    def _parsed(self, manifest: str) -> dict[str, Any]:
        import tomllib  # Only a check that runs Rust's tests pays for loading it.

        try:
            return tomllib.loads(self._tree.read(manifest) or "")
        except (tomllib.TOMLDecodeError, RecursionError):
            return {}
