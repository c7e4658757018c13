"""Markdown files that begin with a YAML block, as archetypes and tasks do."""

import re
from typing import Any

import yaml

from keiyaku.errors import Refused
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import NESTING_LIMIT, too_deep

_BLOCK = lazy_pattern(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


def split(text: str, name: str) -> tuple[dict[str, Any], str]:
    """The keys and the body. Every scalar stays text, so a title of `no` or `1.10` is as typed.

    Only an unquoted `null`, `~` or nothing is None. `msgspec.convert(strict=False)` types the rest.
    """
    block = _BLOCK.match(text)
    if not block:
        raise _fault(name, 1, "it must begin with keys between two lines of ---")
    first_line = text.count("\n", 0, block.start(1)) + 1
    try:
        _check_limits(block[1], name, first_line)
        node = yaml.compose(block[1], yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = _line_of(error.problem_mark, first_line)
        raise _fault(name, line, f"not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise _fault(name, first_line, f"not valid YAML ({error})") from error
    if node is not None and not isinstance(node, yaml.MappingNode):
        raise _fault(name, first_line, "expected lines of `key: value`")
    body = text[block.end() :]
    if node is None:
        return {}, body
    return _value(node, name, first_line), body


def _check_limits(source: str, name: str, first_line: int) -> None:
    depth = 0
    for event in yaml.parse(source, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            line = _line_of(event.start_mark, first_line)
            raise _fault(
                name, line, "YAML aliases are not allowed; quote a value that starts with *"
            )
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > NESTING_LIMIT:
            raise too_deep(name)


def _value(node: yaml.Node, name: str, first_line: int) -> Any:
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null"):
            return None
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, name, first_line) for item in node.value]
    keys: dict[str, Any] = {}
    for key, value in node.value:
        line = first_line + key.start_mark.line
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(name, line, "a key must be plain text")
        if key.value in keys:
            raise _fault(name, line, f"the key {key.value!r} appears twice")
        keys[key.value] = _value(value, name, first_line)
    return keys


def _line_of(mark: Any, first_line: int) -> int:
    if mark is None:
        return first_line
    return first_line + int(mark.line)


def _fault(name: str, line: int, problem: str) -> Refused:
    return Refused("malformed", f"{name}, line {line}: {problem}")
