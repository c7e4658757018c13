"""Questions about a parse tree that have one answer in all the languages."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from keiyaku.evidence.syntax import text_of, walk
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = frozenset(
    """function_definition function_declaration function_expression function_item arrow_function
    method_definition method_declaration func_literal lambda lambda_expression
    closure_expression constructor_declaration""".split()
)
CALLS = frozenset("call call_expression method_invocation macro_invocation".split())
_BLOCKS = frozenset("block statement_block compound_statement statement_list".split())
_WORDS = frozenset(
    """string_content string_fragment multiline_string_fragment jsx_text regex_pattern
    interpreted_string_literal_content raw_string_literal_content""".split()
)
# Code that is nested deeper, or a part that is larger, is not what any rule looks for.
_DEEPEST = 40
_LARGEST_PART = 400
_FOR_TESTS = lazy_pattern(r"#\[(cfg\((all\()?test\b|(\w+::)*(rs)?test\b)")
_NOTHING = lazy_pattern(
    r"""(?x) (return\b)? \s* (Ok\(|Some\()?
    ( ( -?\d[\w.]* | "[^"]*" | '[^']*' | `` | [Tt]rue | [Ff]alse | None | null | NULL | nil | NaN
      | undefined | \[\] | [\w.\[\]]*\{\s*\} | \(\) | [\w:.]*(default|new|empty\w*|of)\(\)
      | (list|dict|set|tuple)\(\) | vec!\[\] ) (,\s*|(?=[\s);]*$)) )* \)? \s* ;?
    | (pass|continue|break|\.\.\.);?"""
)


def line_of(node: "Node") -> int:
    return node.start_point[0] + 1


def field(node: "Node", *names: str) -> "Node | None":
    """The first of these fields that the node has."""
    for name in names:
        found = node.child_by_field_name(name)
        if found:
            return found
    return None


def is_comment(node: "Node") -> bool:
    return "comment" in node.type


def is_prose(node: "Node") -> bool:
    return node.type in _WORDS and len(text_of(node).split(maxsplit=1)) > 1


def parts(node: "Node") -> list["Node"]:
    return [child for child in node.named_children if not is_comment(child)]


def within(node: "Node") -> Iterator["Node"]:
    return islice(walk(node), _LARGEST_PART)


def upwards(node: "Node | None") -> Iterator["Node"]:
    """The node, and then what encloses it."""
    for _ in range(_DEEPEST):
        if node is None:
            return
        yield node
        node = node.parent


def enclosing(node: "Node", types: frozenset[str] | tuple[str, ...]) -> "Node | None":
    return next((outer for outer in upwards(node) if outer.type in types), None)


def name_of(function: "Node | None") -> str:
    """A function's own name, or the one that it is assigned to."""
    if function is None:
        return ""
    name = field(function, "name", "declarator")
    if name is None and function.parent:
        name = field(function.parent, "name", "left", "key", "property")
    return text_of(name).partition("(")[0].rpartition(".")[2].strip("*'\" ")


def statements(body: "Node | None") -> list["Node"]:
    """What a block does, without its comments and docstring. An expression stands for itself."""
    if body is None:
        return []
    if body.type not in _BLOCKS:
        return [body]
    found = parts(body)
    if len(found) == 1 and found[0].type in _BLOCKS:
        return parts(found[0])
    if found and found[0].type == "expression_statement" and text_of(found[0])[-1:] in "\"'":
        return [part for part in found if [one.type for one in parts(part)] != ["string"]]
    return found


def does_nothing(statement: "Node") -> bool:
    """Whether this at most goes on, or gives a fixed value."""
    text = text_of(statement)
    return len(text) < 100 and _NOTHING.fullmatch(text) is not None


def is_inline_test(node: "Node") -> bool:
    """Whether this is in one of the tests that Rust keeps beside the product."""
    for outer in upwards(node):
        if outer.type not in ("mod_item", "function_item", "impl_item"):
            continue
        before = outer.prev_named_sibling
        while before and (before.type == "attribute_item" or is_comment(before)):
            if _FOR_TESTS.match(text_of(before)):
                return True
            before = before.prev_named_sibling
    return False
