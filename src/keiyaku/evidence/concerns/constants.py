"""The fixed values in a piece of code, however they are spelled: `90 * 60` and `0x1518` are one."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

Value = str | float

_EXPRESSION = lazy_pattern(r"string|integer|float|number|_literal$|binary_|unary_|parenthesized")
_SUFFIX = lazy_pattern(r"(?<=\d)(_?[iuf](8|16|32|64|128|size)|[uUlL]+|[nfd])\b")
_NAMED = lazy_pattern(
    r"(?m)(?:\b([A-Za-z_]\w*)(?: ?: ?[\w&' ]{1,20}|\[\])? ?:?= ?|#define (\w+) +)"
    r"""([-\d("'`][^\n;]{0,100});?\r?$"""
)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}


def value_of(node: "Node", named: dict[str, Value]) -> Value | None:
    if node.end_byte - node.start_byte > 300:
        return None
    if node.type == "identifier":
        return named.get(text_of(node))
    if not _EXPRESSION.search(node.type):
        return None
    return _evaluated(text_of(node))


def values_in(node: "Node", named: dict[str, Value]) -> Iterator[Value]:
    """The value of each largest part that has one."""
    end = 0
    for part in nodes.within(node):
        if part.is_named and part.start_byte >= end:
            value = value_of(part, named)
            if value is not None:
                end = part.end_byte
                yield value


@lru_cache(maxsize=8)
def named_in(text: str) -> dict[str, Value]:
    """The names that a file gives a fixed value, and assigns nowhere else."""
    assigned: dict[str, int] = {}
    for name in re.findall(r"\b(\w+) ?[-+*/|:]?=(?!=)", text):
        assigned[name] = assigned.get(name, 0) + 1
    found = {}
    for variable, macro, expression in _NAMED.findall(text)[:2000]:
        value = _evaluated(expression.strip())
        if value is not None and assigned.get(variable, 0) <= 1:
            found[variable or macro] = value
    return found


@lru_cache(maxsize=4096)
def _evaluated(text: str) -> Value | None:
    """The languages spell literals and arithmetic much as Python does. Nothing is run."""
    if text.startswith("`") and "${" not in text:
        return text.strip("`")
    if '"' not in text and "'" not in text and not text.startswith("0x"):
        text = _SUFFIX.sub("", text)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not have.
            return _folded(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        return None


def _folded(node: ast.expr) -> Value:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Constant(value=bytes(data)):
            return data.decode(errors="replace")
        case ast.Constant(value=int(number) | float(number)):
            return float(number)  # A float cannot repeat a string, or grow without bound.
        case ast.UnaryOp(op=ast.USub()):
            return -float(_folded(node.operand))
        case ast.BinOp() if type(node.op) in _OPERATORS:
            result: Value = _OPERATORS[type(node.op)](_folded(node.left), _folded(node.right))
            return result
    raise ValueError("not a constant")
