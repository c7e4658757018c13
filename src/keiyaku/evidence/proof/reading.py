"""What a test does with the names that are new."""

import re
from collections.abc import Mapping

from msgspec import Struct

from keiyaku.evidence.proof import nodes, places, vocabulary
from keiyaku.evidence.proof.flow import Flow
from keiyaku.evidence.proof.new_names import NewNames
from keiyaku.evidence.syntax import text_of
from keiyaku.evidence.tests.inline import doctests, only_rust_tests


class Reading(Struct, frozen=True):
    asserts: bool = False
    uses_new_names: bool = False
    asserts_on_new_code: bool = False  # It calls that code, and asserts on the outcome.


class SourceFile:
    """A file that holds tests. `helpers` has the texts of other files that its tests may use."""

    def __init__(
        self,
        path: str,
        text: str,
        helpers: Mapping[str, str] | None = None,
        is_product: bool = False,
    ) -> None:
        self._path = path
        self._text = text
        if path.endswith(".rs") and is_product:  # Its other functions are no helpers.
            text = only_rust_tests(text)
        self._root = nodes.parse(path, text)
        self._helpers = helpers or {}

    def source_of(self, test: str) -> list[str]:
        """Empty if the test cannot be found."""
        if not self._root:
            return []
        return [text_of(node) for node in places.find(self._root, test)]

    def read(self, test: str, new: NewNames) -> Reading:
        """With no `test`, or one that has no place of its own, all the file is taken for one."""
        if self._is_an_example(test):
            return self._example(test, new)
        if not self._root:
            return Reading(asserts=vocabulary.text_asserts(self._path, self._text))
        others = [nodes.parse(path, text) for path, text in self._helpers.items()]
        try:
            flow = Flow([*filter(None, others), self._root], new)
            found = places.find(self._root, test)
            for node in found:
                flow.read_test(node)
            if not found:
                flow.read_program(self._root)
        except RecursionError:
            return Reading(uses_new_names=True)
        return Reading(flow.asserts, bool(flow.new_names_used), flow.asserts_on_new_code)

    def _is_an_example(self, test: str) -> bool:
        if self._path.endswith(".rs"):
            return " (doc)::" in test
        is_named_as_a_test = re.search(r"::(\w+::)*test", test, re.IGNORECASE)
        return bool(test) and ">>>" in self._text and not is_named_as_a_test

    def _example(self, test: str, new: NewNames) -> Reading:
        """A doc test is named after what it documents."""
        words = re.findall(r"\w+", re.sub(r" #\d+$", "", test))
        if words[-1] not in new.names and new.modules.isdisjoint(words):
            return Reading(asserts=True)
        asserting = [source for source, _ in doctests(self._path, self._text)]
        asserting += re.findall(r"(?m)^\s*//[/!].*\bassert.*", self._text)
        return Reading(True, True, any(f"{words[-1]}(" in line for line in asserting))
