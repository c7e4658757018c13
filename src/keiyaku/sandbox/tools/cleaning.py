"""Taking the credentials out of a tool's settings. What cannot be understood is left out."""

import os
import re
from collections.abc import Callable
from typing import Any

from msgspec import DecodeError, json, toml

from keiyaku.system.secrets import may_name_a_secret, passwords_in, without_logins

# These name a login, the user's own proxy, or a place that cannot be written. The sandbox has its
# own proxy and places.
_LEFT_OUT = (
    r"(?i)(.*[._:-])?(user(name)?|login|email|otp|keyfile|client-?cert|keyring-provider"
    r"|(https?|no)?-?proxy(host|port|user)?|nonProxyHosts|prefix|log|tmp|userconfig"
    r"|cache(-?(dir|folder))?|(store|state|target|build|global(-bin)?)-dir|global-?folder|link-mode"
    r"|package-import-method|global-pnpmfile|GO(PATH|BIN|CACHE|MODCACHE|TMPDIR))"
)
_ASSIGNMENT = r"""("[^"]+"|[^\s="]+?)(\s*=\s*|:\s+|\s+)(.*)"""


class Cleaner:
    """`on_value` is given each setting's name and value, and returns the value to write."""

    def __init__(self, on_value: Callable[[str, str], str]) -> None:
        self._on_value = on_value

    def lines(self, text: str) -> str:
        """For files with a setting to a line: .npmrc, .yarnrc, Go's env and Java's properties."""
        kept = []
        for line in re.sub(r"\\\r?\n\s*", "", text).splitlines():
            found = re.fullmatch(_ASSIGNMENT, line.strip())
            if found and not found[1].startswith(("#", ";", "!", "//", '"//')):
                value = self._value(found[1].strip('"'), found[3])
                if value is not None:
                    kept.append(f"{found[1]}{found[2]}{value}\n")
        return "".join(kept)

    def ini(self, text: str) -> str:
        """For pip, where an indented line goes on with the value above it."""
        kept = []
        text = re.sub(r"(?m)^\s*[#;].*", "", text)
        for entry in re.split(r"\n(?=\S)", text.strip()):
            found = re.fullmatch(r"(?s)([\w.-]+)\s*[=:](.*)", entry)
            if re.fullmatch(r"\[[\w.-]+\]\s*", entry):
                kept.append(f"{entry.strip()}\n")
            elif found and kept:
                value = self._value(found[1], found[2].strip())
                if value is not None:
                    kept.append(f"{found[1]} = {value}\n")
        return "".join(kept)

    def toml(self, text: str) -> str:
        try:
            table = self._tree("", toml.decode(text))
        except DecodeError:
            return ""
        return "".join(f"{_as_toml(name)} = {_as_toml(value)}\n" for name, value in table.items())

    def yaml(self, text: str) -> str:
        import yaml

        try:
            table = self._tree("", yaml.safe_load(text))
        except yaml.YAMLError:
            return ""
        if not isinstance(table, dict):
            return ""
        return yaml.safe_dump(table)

    def _tree(self, name: str, value: object) -> Any:
        """None if it is left out."""
        if isinstance(value, str):
            return self._value(name, value)
        if isinstance(value, list) and not _is_left_out(name):
            items = [self._tree(name, item) for item in value]
            return [item for item in items if item is not None]
        if isinstance(value, dict) and not may_name_a_secret(name):
            table = {key: self._tree(str(key), item) for key, item in value.items()}
            return {key: item for key, item in table.items() if item is not None}
        if isinstance(value, int | float) and not _is_left_out(name):
            return value
        return None

    def _value(self, name: str, value: str) -> str | None:
        value = without_logins(value)
        if _is_left_out(name) or passwords_in(value) or passwords_in(name):
            return None
        # Yarn stops at a variable that is not set, and a secret one is not set in a sandbox.
        if any(map(may_name_a_secret, re.findall(r"\$\{(\w+)", value))):
            return None
        return self._on_value(name, value)


def expand_home(value: str, home: str) -> str:
    return re.sub(r"(?<![^\s\"'])(~|\$\{HOME\})(?=/)", lambda _: home, value)


def local_paths(value: str) -> list[str]:
    """The absolute paths and `file:` URLs in a setting's value."""
    words = re.split(r"[\s,|\"']+", value)
    paths = [re.sub(r"^file:(//(localhost)?)?", "", word).replace("%20", " ") for word in words]
    return [os.path.normpath(path) for path in (value, *paths) if path.startswith("/")]


def _is_left_out(name: str) -> bool:
    is_login = re.fullmatch(r".*[a-z](User(name)?|Ident)", name)
    return may_name_a_secret(name) or bool(is_login or re.fullmatch(_LEFT_OUT, name))


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = [f"{_as_toml(name)} = {_as_toml(item)}" for name, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_toml, value)) + "]"
    return json.encode(value).decode()
