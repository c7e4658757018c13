"""Where in its file a test is, given the name that its runner reports."""

import re
from typing import TYPE_CHECKING

from keiyaku.evidence.proof import nodes
from keiyaku.evidence.syntax import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_PLACEHOLDER = r"%[a-z#$]|\$\{[^}]*\}|\$[\w.]+"


def find(root: "Node", test: str) -> list["Node"]:
    """The functions, or the calls such as `it(...)`, that may be this test. Often there is one."""
    test = re.sub(r" #\d+$", "", test)
    if root.type == "program":  # JavaScript's or Java's.
        titled = _by_title(root, test)
        if titled:
            return titled
    return _by_name(root, test)


def is_a_case(node: "Node") -> bool:
    """Whether this is a call such as `it("adds", () => {})`."""
    if node.type != "call_expression" or len(nodes.arguments_of(node)) < 2:
        return False
    words = nodes.called_words(node)
    if words[:2] == ["t", "test"]:
        return True
    return words[:1] in (["it"], ["test"], ["specify"]) and "describe" not in words


def _by_name(root: "Node", test: str) -> list["Node"]:
    # What follows is a case of a table, a subtest, or the types of the parameters.
    words = re.split(r"::|\.", re.split(r"[\[(/]", test.partition("::")[2] or test)[0])
    functions = [node for node in walk(root) if node.type in nodes.FUNCTIONS]
    method = re.findall(r"::Test\w*/(Test\w+)", test)  # Of one of Go's suites.
    # Rust's macros for tables put each case in a module that is named after the function.
    for name in [*method, *reversed(words)]:
        named = [node for node in functions if nodes.name_of(node) == name]
        if named:
            return [node for node in named if _owner(node) in words] or _outermost(named)
    shown = f'DisplayName("{test.rpartition("::")[2]}")'
    return [node for node in functions if shown in text_of(node)]


def _owner(function: "Node") -> str:
    node = function.parent
    while node and not node.type.startswith(("class_de", "mod_item")):
        node = node.parent
    if not node:
        return ""
    return nodes.name_of(node)


def _outermost(functions: list["Node"]) -> list["Node"]:
    return [node for node in functions if not _owner(node)] or functions


def _by_title(root: "Node", test: str) -> list["Node"]:
    name = test.partition("::")[2] or test
    exact = []
    loose = []
    for case in filter(is_a_case, walk(root)):
        pattern = _pattern(case)
        if re.fullmatch(f"(?s)(.* )?{pattern}", name):
            loose.append(case)
            if ".*" not in pattern:
                exact.append(case)
    whole = [case for case in exact if re.fullmatch(_pattern(case), name)]
    return whole or exact or loose


def _pattern(case: "Node") -> str:
    """For the titles of a case and of the suites around it."""
    titles = []
    node: Node | None = case
    while node:
        is_suite = node.type == "call_expression" and "describe" in nodes.called_words(node)
        if is_suite or is_a_case(node):
            titles += [_title(first) for first in nodes.arguments_of(node)[:1]]
        node = node.parent
    return "(?: > | )".join(reversed(titles))


def _title(argument: "Node") -> str:
    if argument.type not in nodes.STRINGS:
        return ".*"
    title = re.sub(r"\\(.)", r"\1", text_of(argument)[1:-1])
    return ".*".join(map(re.escape, re.split(_PLACEHOLDER, title)))
