"""Which file holds a test of GoogleTest's, or one that CMake has registered."""

import posixpath
import re
from functools import cached_property

from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.names import path_within
from keiyaku.evidence.tests.file_roles import role
from keiyaku.system.patterns import lazy_pattern

_GOOGLE_TEST = lazy_pattern(r"\b(?:TYPED_)?TEST(?:_[FP])?\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_ADD_TEST = lazy_pattern(r'(?m)^\s*add_test\((?:\[=*\[(.*?)\]=*\]|"(.*?)"|(\S+)) (.*)\)$')
_SOURCE_DIRECTORY = lazy_pattern(r"(?m)^# Source directory: (.*)$")
_OBJECT = lazy_pattern(r"(?P<build>.*?)/?CMakeFiles/(?P<target>[^/]+)\.dir/(?P<source>.+)\.o")


class CSources:
    def __init__(self, tree: Directory) -> None:
        self._tree = tree

    def file_of_google_test(self, name: str) -> str:
        """With parameters or types, `Suite.Name` grows to `Some/Suite/0.Name/1`."""
        suite, _, test = name.partition(".")
        for part in suite.split("/"):
            files = self._google_tests.get((part, test.partition("/")[0]), set())
            if len(files) == 1:
                return min(files)
        return ""

    def file_of_ctest(self, name: str) -> str:
        """The one test file that the test's command names, or that its program is built from."""
        if "." in name and self.file_of_google_test(name):
            return self.file_of_google_test(name)
        files = set()
        for word in self._commands.get(name, []):
            files.add(path_within(self._tree.root, word))
            files |= self._sources_of_targets.get(posixpath.basename(word), set())
        files = {file for file in files if self._tree.has(file)}
        for wanted in ("test", "support"):
            found = [file for file in files if role(file) == wanted and not self._is_built(file)]
            if len(found) == 1:
                return found[0]
            if found:
                break
        return ""

    def _is_built(self, file: str) -> bool:
        return posixpath.basename(file) in self._sources_of_targets

    @cached_property
    def _google_tests(self) -> dict[tuple[str, str], set[str]]:
        found: dict[tuple[str, str], set[str]] = {}
        for path in self._tree.paths:
            if path.endswith((".cc", ".cpp", ".cxx", ".mm")) and "/_deps/" not in path:
                for suite, test in _GOOGLE_TEST.findall(self._tree.read(path) or ""):
                    found.setdefault((suite, test), set()).add(path)
        return found

    @cached_property
    def _test_lists(self) -> dict[str, str]:
        """What CMake has written for CTest, by build directory."""
        paths = self._tree.ending_with("CTestTestfile.cmake")
        return {posixpath.dirname(path): self._tree.read(path) or "" for path in paths}

    @cached_property
    def _commands(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for text in self._test_lists.values():
            for bracketed, quoted, bare, command in _ADD_TEST.findall(text):
                words = found.setdefault(bracketed or quoted or bare, [])
                words += re.findall(r'"([^"]*)"', command)
        return found

    @cached_property
    def _sources_of_targets(self) -> dict[str, set[str]]:
        """CMake names each object file after its source, with `__` for `..`."""
        directories = {}
        for build, text in self._test_lists.items():
            directory = _SOURCE_DIRECTORY.search(text)
            if directory:
                directories[build] = directory[1]
        found: dict[str, set[str]] = {}
        for path in self._tree.paths:
            built = _OBJECT.fullmatch(path)
            if built and built["build"] in directories:
                source = f"{directories[built['build']]}/{built['source']}"
                source = re.sub(r"/__(?=/)", "/..", source)
                found.setdefault(built["target"], set()).add(path_within(self._tree.root, source))
        return found
