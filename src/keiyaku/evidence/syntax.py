"""Parse trees of source files, for questions that a pattern on their text would get wrong."""

import posixpath
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from keiyaku.system.text import MIB

if TYPE_CHECKING:
    from tree_sitter import Language as Grammar
    from tree_sitter import Node

Language = Literal["python", "javascript", "typescript", "tsx", "go", "rust", "java", "c"]

LARGEST_SOURCE = 2 * MIB  # A larger file was made by a program.

_ENDINGS: dict[Language, str] = {
    "python": ".py .pyi",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c .h",
}


def language_of(path: str) -> Language | None:
    ending = posixpath.splitext(path)[1]
    for language, endings in _ENDINGS.items():
        if ending in endings.split():
            return language
    return None


def parse(path: str, text: str) -> "Node | None":
    """None if we have no grammar for the file, or it is too large. A tree may hold errors."""
    language = language_of(path)
    if not language or len(text) > LARGEST_SOURCE:
        return None
    from tree_sitter import Parser  # A delivery that changes no source should not wait for it.

    return Parser(_grammar(language)).parse(text.encode(errors="replace")).root_node


def walk(node: "Node") -> Iterator["Node"]:
    """The node and all beneath it, in the order of the text. It copes with any depth."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def text_of(node: "Node | None") -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


@cache
def _grammar(language: Language) -> "Grammar":
    from tree_sitter import Language as Grammar

    if language in ("typescript", "tsx"):
        return Grammar(getattr(import_module("tree_sitter_typescript"), f"language_{language}")())
    return Grammar(import_module(f"tree_sitter_{language}").language())
