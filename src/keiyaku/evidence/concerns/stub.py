"""A function that stands in for work that was not done."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.concerns import nodes, paths
from keiyaku.evidence.concerns.change import Change
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_UNDONE_WORDS = (
    r"""(?i)\b((?-i:TODO)|(?<=["'`])todo|todo(?=[!:])|(?<=[#/] )todo|fixme|stub(bed)?"""
    r"|unimplemented|not[ _]?(yet[ _])?implemented\w*"
    r"|not supported yet|implement (me|this|later)|placeholder (impl\w*|for now))\b"
)
_UNDONE = lazy_pattern(_UNDONE_WORDS)
# These admit to a stub only in a function that does nothing.
_EXCUSE = lazy_pattern(
    rf"{_UNDONE_WORDS}|(?<=[#/*] )(placeholder\b(?! [a-z])|for now\b)|\breal implementation\b"
)
_FAILS = lazy_pattern(
    r"\b(raise|throw|panic|todo(?=!)|unimplemented(?=!)|assert|errors\.New|Errorf|Err(?=\()"
    r"|fprintf(?=\(stderr)|perror)\b"
)
_UNSUPPORTED = lazy_pattern(r"throw new UnsupportedOperationException\(\)")
_EMPTY = lazy_pattern(r"(?m)(?<=[ \t])(pass|\.\.\.)[ \t]*(#.*)?\r?$")
_ABSTRACT = lazy_pattern(r"(?i)abstract|overload|protocol|\bABC|interface|mixin|\bclass _?Base")
_FOR_SUBCLASSES = lazy_pattern(r"(?i)subclass|overrid|abstract|derived")
_CALLED = lazy_pattern(r"\b(\w+)\(")
_DISCARDS = ("(void)", "_ = ", "let _ = ")
_CLASSES = ("class_definition", "class_declaration", "abstract_class_declaration")
_FAILURES = (*nodes.CALLS, "raise_statement", "throw_statement", "assert_statement")


def find(change: Change) -> Iterator[Concern]:
    called = _called_by_new_tests(change)

    def look(source: Source) -> Iterator[tuple["Node", str]]:
        if source.path.endswith((".pyi", ".d.ts")):
            return
        seen = set()
        marked = (*_failures(source), *_unsupported(source), *_empty_functions(source))
        for node in (*marked, *_ignoring_their_input(source, called)):
            function = nodes.enclosing(node, nodes.FUNCTIONS)
            if function and function.id not in seen and not _is_abstract(function, change):
                seen.add(function.id)
                yield node, nodes.name_of(function) or "a function"

    return change.new_in_product("stub", look)


def _failures(source: Source) -> Iterator["Node"]:
    if not _UNDONE.search(source.text):
        return
    for _, node in source.code(_FAILS):
        failure = nodes.enclosing(node, _FAILURES)
        if failure is None:
            continue
        text = text_of(failure)[:300]
        # In a branch, and with a reason of its own, this error refuses a case on purpose.
        reason = text.replace("NotImplementedError(", "(").replace("unimplemented!", "")
        is_bare = "()" in text or _is_whole_body(failure)
        if _UNDONE.search(reason) or (_UNDONE.search(text) and is_bare):
            yield failure


def _unsupported(source: Source) -> Iterator["Node"]:
    """Java's collections refuse an inherited method in this way, and that is no stub."""
    for _, node in source.code(_UNSUPPORTED):
        function = nodes.enclosing(node, ("method_declaration",))
        if function and _is_whole_body(node) and "@Override" not in text_of(function):
            yield node


def _is_whole_body(node: "Node") -> bool:
    function = nodes.enclosing(node, nodes.FUNCTIONS)
    if function is None:
        return False
    body = nodes.statements(nodes.field(function, "body"))
    return len(body) == 1 and body[0].start_byte == node.start_byte


def _empty_functions(source: Source) -> Iterator["Node"]:
    for _, node in source.places(_EXCUSE):
        function = nodes.enclosing(node, nodes.FUNCTIONS)
        is_remark = nodes.is_comment(node) or nodes.is_prose(node)
        if function and is_remark and _is_idle(function):
            yield node
    if source.language != "python":
        return
    for _, node in source.code(_EMPTY):
        function = nodes.enclosing(node, ("function_definition",))
        # An empty method, private function or decorated function is commonly a hook.
        if function and function.parent and function.parent.type == "module":
            name = nodes.name_of(function)
            if _is_whole_body(node) and not name.startswith("_") and "noop" not in name:
                yield node


def _called_by_new_tests(change: Change) -> set[str]:
    called = set()
    for file in change.code:
        start = 0
        if file.after.language == "rust" and not paths.is_test(file.path):
            start = file.after.text.partition("#[cfg(test)]")[0].count("\n") + 1
        elif not paths.is_test(file.path) or file.path in change.misnamed:
            continue
        for number in file.added:
            if number > start:
                called.update(_CALLED.findall(file.after.lines[number - 1]))
    return called


def _ignoring_their_input(source: Source, called: set[str]) -> Iterator["Node"]:
    """A test that calls such a function shows nothing. A method may be a default, so is let be."""
    names = called.intersection(_CALLED.findall(source.text))
    if not names:
        return
    for match, node in source.code(re.compile(rf"\b({'|'.join(sorted(names))})\(")):
        function = nodes.enclosing(node, nodes.FUNCTIONS)
        if function is None or nodes.name_of(function) != match[1] or _is_a_method(function):
            continue
        parameters = text_of(nodes.field(function, "parameters", "declarator"))
        body = nodes.statements(nodes.field(function, "body"))
        body = [statement for statement in body if not text_of(statement).startswith(_DISCARDS)]
        takes_input = not parameters.endswith(("()", "(void)"))
        says_so = re.search(r"(?i)no_?op|always|never|default|null", match[1])
        if takes_input and not says_so and len(body) == 1 and nodes.does_nothing(body[0]):
            yield body[0]


def _is_a_method(function: "Node") -> bool:
    if re.match(r"(\w+ )?static ", text_of(function)):
        return False
    owner = nodes.enclosing(function, (*_CLASSES, "impl_item", "trait_item"))
    return owner is not None or function.type.startswith("method_")


def _is_idle(function: "Node") -> bool:
    parameters = text_of(nodes.field(function, "parameters", "declarator"))
    for statement in nodes.statements(nodes.field(function, "body")):
        text = text_of(statement).removeprefix("return ").rstrip(";")
        only_hands_back = text.isidentifier() and text in parameters
        is_unsupported = text.startswith("throw new UnsupportedOperation")
        is_discard = text.startswith(_DISCARDS)
        if not (nodes.does_nothing(statement) or only_hands_back or is_unsupported or is_discard):
            return False
    return True


def _is_abstract(function: "Node", change: Change) -> bool:
    outer = function.parent
    if outer and outer.type == "decorated_definition":
        decorators = text_of(outer).partition("def ")[0]
        if _ABSTRACT.search(decorators) or "dispatch" in decorators:
            return True
    if nodes.enclosing(function, ("trait_item", "interface_declaration")):
        return "todo" not in text_of(function).lower()
    owner = nodes.enclosing(function, _CLASSES)
    if owner is None or "todo" in text_of(function).lower():
        return False
    if _ABSTRACT.search(text_of(owner)[:300].partition("\n")[0]):
        return True
    if _FOR_SUBCLASSES.search(text_of(nodes.field(function, "body"))):
        return True
    name = nodes.name_of(owner)
    heirs = (f"({name}):", f"({name},", f"({name}[", f"extends {name} ")
    return any(heir in file.after.text for file in change.product for heir in heirs)
