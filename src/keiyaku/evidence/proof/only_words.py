"""Whether an edit leaves a file's code as it was, and changes only what people read."""

from typing import TYPE_CHECKING

from keiyaku.evidence import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_PROSE = (".md", ".rst", ".adoc")
_DOCUMENTS = ("README", "CHANGE", "NEWS", "HISTORY", "docs/", "doc/")


def is_only_words(path: str, before: str, after: str) -> bool:
    """Prose inside a package may be its templates or prompts, and so does not count."""
    if path.endswith(_PROSE):
        return "/" not in path or path.startswith(_DOCUMENTS)
    old = syntax.parse(path, before)
    new = syntax.parse(path, after)
    if old is None or new is None:
        return False
    return _code(old) == _code(new)


def _code(root: "Node") -> list[tuple[int, str, str]]:
    """Each node with its depth, since in Python the same words mean more in another block."""
    found = []
    pending = [(0, root)]
    while pending:
        depth, node = pending.pop()
        if "comment" in node.type or _is_docstring(node):
            continue
        text = ""
        if node is not root and (not node.children or "string" in node.type):
            text = syntax.text_of(node)
        found.append((depth, node.type, text))
        pending += [(depth + 1, child) for child in node.children]
    return found


def _is_docstring(node: "Node") -> bool:
    kinds = [child.type for child in node.children]
    return node.type == "expression_statement" and kinds == ["string"]
