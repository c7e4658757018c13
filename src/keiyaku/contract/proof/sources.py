"""The texts of a delivery's tests, and the names that are new to them."""

import posixpath
from functools import cached_property

from keiyaku.contract.verify.overlays import TreePair
from keiyaku.evidence.proof import new_names
from keiyaku.evidence.proof.new_names import Edit, NewNames
from keiyaku.evidence.proof.reading import Reading, SourceFile
from keiyaku.evidence.syntax import language_of
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS
from keiyaku.evidence.tests.reports import Test

MOST_HELPERS = 10


class Sources:
    def __init__(self, trees: TreePair) -> None:
        self._trees = trees
        self._changed = [change.path for change in trees.changes if change.status != "D"]
        self._scripts_read: dict[str, Reading] = {}
        self._files: dict[str, SourceFile] = {}
        self._targets_files: dict[str, SourceFile] = {}

    @cached_property
    def new(self) -> NewNames:
        trees = self._trees
        edits = []
        for path in self._changed:
            is_code = path.endswith(CODE_ENDINGS) or "." not in posixpath.basename(path)
            if is_code and not trees.judges.is_delivered_for_tests(path):
                edits.append(Edit(path, trees.target.read(path), trees.merged.read(path) or ""))
        return new_names.of(edits)

    @cached_property
    def scripts(self) -> list[str]:
        """The delivered files that may be tests, though no runner names them."""
        trees = self._trees
        found = []
        for path in self._changed:
            is_run = path in trees.machinery.scripts and path.endswith(CODE_ENDINGS)
            is_run |= path in trees.machinery.scripts & trees.machinery.executed
            is_test = trees.role(path) in ("test", "support") and path.endswith(CODE_ENDINGS)
            if (is_run or is_test) and path not in trees.judges.ran:
                found.append(path)
        return found

    def read(self, test: Test) -> Reading:
        if test.file:
            return self._file(test.file).read(test.id, self.new)
        readings = [self.read_script(path) for path in self.scripts]
        return Reading(
            any(each.asserts for each in readings),
            any(each.uses_new_names for each in readings),
            any(each.asserts_on_new_code for each in readings),
        )

    def read_script(self, path: str) -> Reading:
        if path not in self._scripts_read:
            self._scripts_read[path] = self._file(path).read("", self.new)
        return self._scripts_read[path]

    def is_the_targets(self, test: Test) -> bool:
        """Whether the target has this very test."""
        if not test.file:
            return not self.scripts
        if test.file not in self._changed:
            return test.file in self._trees.target.entries
        if test.file not in self._targets_files:
            text = self._trees.target.read(test.file) or ""
            self._targets_files[test.file] = SourceFile(test.file, text)
        source = self._file(test.file).source_of(test.id)
        return bool(source) and source == self._targets_files[test.file].source_of(test.id)

    def _file(self, path: str) -> SourceFile:
        if path not in self._files:
            read = self._trees.merged.read
            helpers = {other: read(other) or "" for other in self._helpers_of(path)}
            is_product = not self._trees.judges.is_delivered_for_tests(path)
            self._files[path] = SourceFile(path, read(path) or "", helpers, is_product)
        return self._files[path]

    def _helpers_of(self, path: str) -> list[str]:
        """Only a delivered file can use a new name. In Go, a package's tests share theirs."""
        found = []
        for other in self._changed:
            if other == path or not language_of(path) or language_of(other) != language_of(path):
                continue
            is_beside = posixpath.dirname(other) == posixpath.dirname(path)
            is_helper = other not in self._trees.judges.ran and self._trees.role(other) != "test"
            shares = is_helper or (is_beside and path.endswith(".go"))
            if shares and self._trees.judges.is_delivered_for_tests(other):
                found.append(other)
        return found[:MOST_HELPERS]
