"""Reading JSON that an agent or its user wrote, and whose shape Keiyaku cannot rely on."""

import json
import re
from pathlib import Path
from typing import Any

from keiyaku.system.patterns import lazy_pattern

Json = dict[str, Any]

# Each matches strings too, and puts them back, so that it changes nothing inside a string.
_STRING_OR_COMMENT = lazy_pattern(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = lazy_pattern(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


def loads(text: str) -> Any:
    """Parse JSON that may have comments and trailing commas, as agents' settings do."""
    text = _STRING_OR_COMMENT.sub(r"\1", text)
    text = _STRING_OR_LAST_COMMA.sub(r"\1", text)
    return json.loads(text)


def read(source: Path | str) -> Json:
    """Read a settings file, or its text. A broken one reads as empty: the agent will report it."""
    try:
        if isinstance(source, Path):
            source = source.read_text("utf-8-sig")
        return table(loads(source))
    except (OSError, ValueError):
        return {}


def table(value: Any, *keys: str | None) -> Json:
    """The object that these keys lead to, or an empty one if there is none."""
    for key in keys:
        if not isinstance(value, dict):
            return {}
        value = value.get(key)
    if not isinstance(value, dict):
        return {}
    return value


def first_text(value: Json, keys: tuple[str, ...]) -> str:
    """The value under the first of these keys that is present, as text."""
    for key in keys:
        if key in value:
            return str(value[key])
    return ""
