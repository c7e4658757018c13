"""Reading the settings of a configuration file, in whichever syntax, without running it."""

import configparser
import re
import tomllib
from collections.abc import Iterator

from msgspec import Struct

from keiyaku.system.patterns import lazy_pattern


class Setting(Struct, frozen=True):
    """A key with one value. A list gives one of these for each of its items."""

    keys: tuple[str, ...]  # From the outermost table inwards.
    value: str


_TOKEN = lazy_pattern(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|[-\w.$]+|\S""", re.DOTALL
)


def settings_in(path: str, text: str) -> list[Setting]:
    """A file of an unknown kind has none, and so has one that cannot be parsed."""
    text = text.removeprefix("\ufeff")
    try:
        if path.endswith(".toml"):
            return list(_flattened(tomllib.loads(text), ()))
        if path.endswith((".ini", ".cfg", "coveragerc")):
            return list(_ini(text))
        if re.search(r"\.(nyc|c8)rc\.ya?ml$", path):
            return _yaml(text)
    except (ValueError, RecursionError, configparser.Error):
        return []
    if re.search(r"\.([cm]?[jt]s|jsonc?|nycrc|c8rc)$", path):
        return list(_object_literals(text))
    return []


def _flattened(value: object, keys: tuple[str, ...]) -> Iterator[Setting]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, (*keys, str(key)))
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(item, keys)
    elif keys:
        yield Setting(keys, str(value))


def _ini(text: str) -> Iterator[Setting]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    for section in parser.sections():
        for key, value in parser[section].items():
            for item in re.split(r"[,\n]", value):
                if item.strip():
                    yield Setting((*section.split(":"), key), item.strip())


def _yaml(text: str) -> list[Setting]:
    import yaml  # This is slow to import, and seldom needed.

    try:
        return list(_flattened(yaml.safe_load(text), ()))
    except yaml.YAMLError:
        return []


def _object_literals(text: str) -> Iterator[Setting]:
    """The values in JSON, or in JavaScript's object literals. An expression is kept as its text."""
    keys = [""]  # For each open bracket, the key that is being read there.
    words: list[str] = []
    for token in _TOKEN.findall(text + ";"):
        if token.startswith(("//", "/*")):
            continue
        if token == ":" and words:
            keys[-1] = words[-1]
            words = []
        elif token in ("{", "[", "("):
            keys.append("")
            words = []
        elif token in (",", ";", "}", "]", ")"):
            if words and any(keys):
                yield Setting(tuple(key for key in keys if key), " ".join(words))
            words = []
            keys[-1] = ""
            if token not in (",", ";") and len(keys) > 1:
                keys.pop()
        else:
            words.append(token.strip("\"'`"))
