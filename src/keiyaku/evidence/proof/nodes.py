"""What the grammars of several languages have in common: names, functions, calls and bindings."""

import re
from typing import TYPE_CHECKING

from keiyaku.evidence import syntax
from keiyaku.evidence.syntax import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = frozenset(
    """function_definition function_declaration generator_function_declaration method_definition
    method_declaration constructor_declaration function_item""".split()
)
CLOSURES = frozenset(
    """lambda arrow_function function_expression func_literal closure_expression
    lambda_expression""".split()
)
CALLS = frozenset(
    """call call_expression new_expression method_invocation object_creation_expression
    jsx_opening_element jsx_self_closing_element""".split()
)
BINDINGS = frozenset(
    """assignment augmented_assignment named_expression for_statement for_in_clause
    variable_declarator assignment_expression augmented_assignment_expression for_in_statement
    short_var_declaration var_spec const_spec assignment_statement range_clause let_declaration
    let_condition const_item static_item for_expression compound_assignment_expr init_declarator
    enhanced_for_statement resource""".split()
)
STRINGS = frozenset(
    "string template_string string_literal interpreted_string_literal raw_string_literal".split()
)


def parse(path: str, text: str) -> "Node | None":
    """Rust's grammar leaves a macro's arguments unread, so each macro is read as a call."""
    if path.endswith(".rs"):
        text = re.sub(r"\bvec!(?=\[)", "    ", text)
        text = re.sub(r"(?<=\w)!(?=\()", " ", text)
    return syntax.parse(path, text)


def field(node: "Node", *names: str) -> "Node | None":
    """The first of these fields that the node has."""
    for name in names:
        child = node.child_by_field_name(name)
        if child:
            return child
    return None


def is_name(node: "Node") -> bool:
    return not node.child_count and "identifier" in node.type


def names_in(node: "Node | None") -> list[str]:
    if node is None:
        return []
    return [text_of(each) for each in walk(node) if is_name(each)]


def name_of(definition: "Node") -> str:
    """In C, the name lies at the bottom of the declarators."""
    node = field(definition, "name", "declarator")
    while node and not is_name(node):
        node = field(node, "declarator", "name") or next(iter(node.named_children), None)
    return text_of(node)


def parameters_of(function: "Node") -> "Node | None":
    node: Node | None = function
    while node and not field(node, "parameters", "parameter"):
        node = field(node, "declarator")
    return node and field(node, "parameters", "parameter")


def callee_of(call: "Node") -> list["Node"]:
    """All of a call but its arguments."""
    parts = [field(call, "object"), field(call, "function", "constructor", "name", "type")]
    return [part for part in parts if part]


def arguments_of(call: "Node") -> list["Node"]:
    arguments = field(call, "arguments")
    if not arguments:
        return call.children_by_field_name("attribute")
    if arguments.type == "generator_expression":
        return [arguments]
    return [each for each in arguments.named_children if "comment" not in each.type]


def called_words(call: "Node") -> list[str]:
    """The chain of names that leads to a call: `expect(a).not.toBe(b)` has three."""
    words = []
    pending = callee_of(call)
    while pending:
        node = pending.pop()
        if is_name(node):
            words.append(text_of(node))
        elif node.type in CALLS:
            pending += callee_of(node)
        elif node.type != "type_arguments":
            pending += node.named_children
    return words[::-1]


def content_of(string: "Node") -> str:
    return re.sub(r"""(?s)^\w*["'`]+|["'`]+$""", "", text_of(string))
