"""Which `_test.go` file holds a test. Go's report names only the package."""

import posixpath
import re
import sys
from functools import cached_property

from keiyaku.evidence.runners.directory import Directory
from keiyaku.system.patterns import lazy_pattern

_MODULE = lazy_pattern(r'(?m)^module\s+"?([^\s"]+)')
_COMMENT_OR_STRING = lazy_pattern(r"""(?s)//[^\n]*|/\*.*?\*/|`[^`]*`|(["'])(?:\\.|[^\\\n])*?\1""")
_FUNCTION = lazy_pattern(r"\bfunc\s*(\([^)]*\))?\s*((?:Test|Example|Fuzz|Benchmark)\w*)\s*\(")
_SYSTEMS = ("linux", "darwin", "windows", "freebsd", "openbsd", "netbsd", "plan9", "js", "wasm")


class GoSources:
    def __init__(self, tree: Directory) -> None:
        self._tree = tree
        self._functions: dict[str, dict[str, list[str]]] = {}  # By package, then by name.

    def file_of(self, package: str, test: str) -> str:
        if package not in self._functions:
            self._functions[package] = self._functions_of(package)
        functions = self._functions[package]
        function, _, subtests = test.partition("/")
        # A suite runs each of its methods as a subtest, and they may be in other files.
        methods = functions.get(f".{subtests.partition('/')[0]}", [])
        if len(methods) == 1:
            return methods[0]
        files = functions.get(function, [])
        if len(files) > 1:
            files = [file for file in files if not self._is_for_another_system(file)]
        if len(files) == 1:
            return files[0]
        return ""

    def file_in(self, package: str, name: str) -> str:
        """The package's test file of this name, if it has one."""
        for file in self._test_files(package):
            if posixpath.basename(file) == name:
                return file
        return ""

    @cached_property
    def _packages(self) -> dict[str, list[str]]:
        """The test files of each package, by its import path."""
        modules = {}
        for path in self._tree.ending_with("go.mod"):
            module = _MODULE.search(self._tree.read(path) or "")
            if module:
                modules[posixpath.dirname(path)] = module[1]
        packages: dict[str, list[str]] = {}
        for path in self._tree.paths:
            if not path.endswith("_test.go"):
                continue
            directory = posixpath.dirname(path)
            root = directory
            while root and root not in modules:
                root = posixpath.dirname(root)
            below = directory.removeprefix(root).strip("/")
            packages.setdefault(f"{modules.get(root)}/{below}".rstrip("/"), []).append(path)
        return packages

    def _test_files(self, package: str) -> list[str]:
        if package == "command-line-arguments":  # Go's name for files that were named one by one.
            return [path for path in self._tree.paths if path.endswith("_test.go")]
        return self._packages.get(package, [])

    def _functions_of(self, package: str) -> dict[str, list[str]]:
        """A method's name starts with a dot."""
        functions: dict[str, list[str]] = {}
        for file in self._test_files(package):
            code = _COMMENT_OR_STRING.sub(" ", self._tree.read(file) or "")
            for receiver, name in _FUNCTION.findall(code):
                if receiver:
                    functions.setdefault(f".{name}", []).append(file)
                else:
                    functions.setdefault(name, []).append(file)
        return functions

    def _is_for_another_system(self, file: str) -> bool:
        system = file.removesuffix("_test.go").rpartition("_")[2]
        constraint = re.search(r"(?m)^//go:build (!?)(\w+)$", self._tree.read(file) or "")
        if constraint and constraint[2] in _SYSTEMS:
            return (constraint[2] == sys.platform) == bool(constraint[1])
        return system in _SYSTEMS and system != sys.platform
