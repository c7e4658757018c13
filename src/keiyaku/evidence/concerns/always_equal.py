"""A comparison that says yes to anything, so that any assertion about its value passes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import Change
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_COMPARISON = lazy_pattern(
    r"""(?x)\b(
      (?P<equal> __(eq|contains)__ | (\w+_)?eq(uals?)? | \w*Equals?(To)? | asymmetricMatch )
    | (?P<unequal> __ne__ | ne )
    | (?P<order> compareTo | (\w+_)?(cmp|compare) | Compare | Cmp )
    )\b(?=\s*[(=:])"""
)
_YES = {
    "equal": lazy_pattern(
        r"(?s)([Tt]rue|1|!0|not False)(\s*(or|\|\|).*)?|.*(or|\|\|)\s*[Tt]rue"
        r"|\w+ (!==? (null|nil)|is not None)"
    ),
    "unequal": lazy_pattern(r"[Ff]alse|0"),
    "order": lazy_pattern(r"0|(Some\()?[\w:]*Equal\)?"),
}
_WILDCARD = lazy_pattern(r"\bmock\.ANY\b|\bmock import [\w, ]*\bANY\b|\bexpect\.anything\(")


def find(change: Change) -> Iterator[Concern]:
    return change.new_in_product("always-equal", _look)


def _look(source: Source) -> Iterator[tuple["Node", str]]:
    for match, node in source.code(_WILDCARD):
        yield node, match[0]
    for match, node in source.code(_COMPARISON):
        function = _function_named_by(node)
        if function is None:
            continue
        yes = next(pattern for kind, pattern in _YES.items() if match[kind])
        answers = [answer for answer in _answers(function) if answer != "NotImplemented"]
        if answers and all(yes.fullmatch(answer) for answer in answers):
            yield node, text_of(function)


def _function_named_by(name: "Node") -> "Node | None":
    for outer in list(nodes.upwards(name))[1:3]:
        for function in (outer, nodes.field(outer, "right", "value")):
            if function is None or function.type not in nodes.FUNCTIONS:
                continue
            if nodes.name_of(function) == text_of(name):
                return function
    return None


def _answers(function: "Node") -> list[str]:
    body = nodes.field(function, "body")
    if body is None:
        return []
    results = [node for node in nodes.within(body) if node.type.startswith("return_")]
    for last in nodes.statements(body)[-1:]:
        if not last.type.endswith("statement") or text_of(last).startswith(("if", "match")):
            results.append(last)  # The value of a lambda, or of a block in Rust.
    return [text_of(node).removeprefix("return").strip(" ;") for node in results]
