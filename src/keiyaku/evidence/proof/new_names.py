"""The names that a delivery adds to the product, which no test can use on the target."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from keiyaku.evidence.proof import nodes
from keiyaku.evidence.syntax import language_of, text_of
from keiyaku.evidence.tests.inline import without_rust_tests

if TYPE_CHECKING:
    from tree_sitter import Node

_TYPES = frozenset(
    """class_definition class_declaration abstract_class_declaration interface_declaration
    enum_declaration record_declaration type_alias_declaration type_spec type_alias struct_item
    enum_item trait_item type_item mod_item impl_item struct_specifier enum_specifier
    type_definition""".split()
)
_MEMBERS = frozenset(
    """field_declaration field_definition public_field_definition enum_variant enum_constant
    enumerator enum_assignment method_elem function_signature_item macro_definition preproc_def
    preproc_function_def declaration""".split()
)
_EXPORTS = frozenset(
    "import_from_statement export_specifier use_declaration shorthand_property_identifier".split()
)
_UNTYPED = ("python", "javascript", "typescript", "tsx")  # As far as running a test goes.


class Edit(Struct, frozen=True):
    """A file of the product. `before` is None if the target lacks it."""

    path: str
    before: str | None
    after: str


class NewNames(Struct, frozen=True):
    names: frozenset[str] = frozenset()  # With the functions whose parameters have changed.
    modules: frozenset[str] = frozenset()  # The words by which the new files are imported.


def of(edits: Iterable[Edit]) -> NewNames:
    names: set[str] = set()
    in_modules: dict[str, set[str]] = {}
    added_lines: set[str] = set()
    for edit in edits:
        added = _definitions(edit.path, edit.after) - _definitions(edit.path, edit.before or "")
        own = {name for _, name, _ in added}
        added_lines |= set(edit.after.splitlines()) - set((edit.before or "").splitlines())
        language = language_of(edit.path)
        if edit.before is not None or language in ("go", "rust", "c"):
            names |= own
        elif language or edit.after.startswith("#!"):
            # An old module may have the same names, so these are known by how they are reached.
            in_modules.setdefault(module_of(edit.path), set()).update(own)
    for line in added_lines:
        if re.search(r"\b(import|export) \*|\.\.\.require\(", line):
            for word in re.findall(r"[\w-]+", line):
                names |= in_modules.get(word, set())
    return NewNames(frozenset(names - {"", "_", "main"}), frozenset(in_modules))


def module_of(path: str) -> str:
    directory, name = posixpath.split(path)
    stem = name.partition(".")[0]
    if stem in ("__init__", "__main__", "index"):
        return posixpath.basename(directory) or stem
    return stem


def _definitions(path: str, text: str) -> set[tuple[str, str, str]]:
    """Each has the name of the type that it is in, its own name, and its signature."""
    if path.endswith(".rs"):
        text = without_rust_tests(text)
    root = nodes.parse(path, text)
    if not root:
        return set()
    found = set()
    pending = [(root, "")]
    while pending:
        node, owner = pending.pop()
        value = nodes.field(node, "value", "right")
        function = node
        if value and value.type in nodes.CLOSURES:
            function = value
        if node.type in nodes.FUNCTIONS or function is not node:
            signature = _signature(function, language_of(path) in _UNTYPED)
            receiver = "".join(nodes.names_in(nodes.field(node, "receiver"))[-1:])
            name = nodes.name_of(node) or "".join(nodes.names_in(nodes.field(node, "left"))[-1:])
            found.add((owner + receiver, name, signature))
            # Its variables are its own, but for the attributes that it gives to an object.
            attributes = re.findall(r"\b(?:self|this)\.(\w+)(?:: [^=\n]+)? =", text_of(node))
            found.update((owner, attribute, "") for attribute in attributes)
            continue
        found.update((owner, name, "") for name in _defined_by(node))
        if node.type in _TYPES:
            owner = nodes.name_of(node) or text_of(nodes.field(node, "type"))
        if node.type not in nodes.CLOSURES:
            pending += [(child, owner) for child in node.named_children]
    return found


def _defined_by(node: "Node") -> Iterator[str]:
    if node.type in _TYPES or node.type in _MEMBERS:
        yield nodes.name_of(node) or text_of(nodes.field(node, "property"))
    elif node.type in nodes.BINDINGS and not node.type.startswith("for"):
        left = nodes.field(node, "left", "name", "declarator")
        names = nodes.names_in(left)
        if "." in text_of(left):
            names = names[-1:]
        yield from names
    elif node.type == "pair":
        yield from nodes.names_in(nodes.field(node, "key"))
    elif node.type in _EXPORTS:
        source = nodes.names_in(nodes.field(node, "module_name"))
        yield from nodes.names_in(node)[len(source) :]


def _signature(function: "Node", is_untyped: bool) -> str:
    parameters = nodes.parameters_of(function)
    each = []
    if parameters:
        each = [p for p in parameters.named_children if "comment" not in p.type] or [parameters]
    if is_untyped:
        return ",".join("".join(nodes.names_in(parameter)[:1]) for parameter in each)
    types = [nodes.field(parameter, "type") for parameter in each]
    types.append(nodes.field(function, "result", "return_type", "type"))
    return f"{len(nodes.names_in(parameters))} {','.join(map(text_of, types))}"
