"""Text from users and agents: reading it within limits, naming it, and showing it safely."""

import io
import json
import re
import unicodedata
from pathlib import Path
from typing import IO, Any

from keiyaku.errors import Refused

MIB = 1 << 20
DOCUMENT_LIMIT = 1 * MIB
PROMPT_LIMIT = 8 * MIB
NESTING_LIMIT = 64
SLUG_LENGTH = 48

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def read_file(path: Path, limit: int = DOCUMENT_LIMIT) -> str:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise Refused("unreadable", f"cannot read {path}: {error.strerror}") from error


def read_stream(stream: IO[bytes], name: str, limit: int = DOCUMENT_LIMIT) -> str:
    """UTF-8 text, less any byte order mark, with Unix line ends."""
    data = stream.read(limit + 1)
    check_size(len(data), name, limit)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{name}, line {line}: this is not UTF-8 text"
        raise Refused("not-utf8", message, "save it as UTF-8") from error


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise Refused("too-large", f"{name} is larger than the limit of {limit // MIB} MiB")


def parse_json(text: str, name: str) -> Any:
    """JSON that a person wrote: a fault names its line, and a repeated key is one."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Refused("bad-json", f"{name}: the key {key!r} appears twice")
            found[key] = value
        return found

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        where = f"{name}, line {error.lineno}, column {error.colno}"
        raise Refused("bad-json", f"{where}: not valid JSON ({error.msg})") from error
    except RecursionError as error:
        raise too_deep(name) from error
    _check_nesting(value, name, 0)
    return value


def _check_nesting(value: object, name: str, depth: int) -> None:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return
    if depth == NESTING_LIMIT:
        raise too_deep(name)
    for item in value:
        _check_nesting(item, name, depth + 1)


def too_deep(name: str) -> Refused:
    return Refused("too-deep", f"{name} nests deeper than the limit of {NESTING_LIMIT} levels")


def slugify(title: str, fallback: str) -> str:
    """Letters and digits of any script, joined by hyphens: safe as a file name and in a ref."""
    folded = unicodedata.normalize("NFKC", title).lower()
    words = "".join(map(_letter_or_space, folded)).split()
    slug = "-".join(words)
    if len(slug) > SLUG_LENGTH:
        slug = slug[: SLUG_LENGTH + 1].rpartition("-")[0] or slug[:SLUG_LENGTH]
    return slug or fallback


def _letter_or_space(character: str) -> str:
    if unicodedata.category(character)[0] in "LMN":  # Letters, their marks, and numbers.
        return character
    return " "


def storable(text: str) -> str:
    """Without what UTF-8 cannot hold: the bytes of a file name, or half a UTF-16 character."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return storable(re.sub(f"{_ESCAPES}|{_CONTROLS}", "", text))


def visible(text: str) -> str:
    """The text with all that a terminal would obey spelled out, for a reviewer who must see it."""
    return storable(re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text))


def is_slip_for(typed: str, meant: str) -> bool:
    """Whether one word is the other but for swapped letters, or a letter or two."""
    from difflib import SequenceMatcher  # The task commands would load it for nothing.

    if abs(len(typed) - len(meant)) > 2 or typed == meant:
        return False
    return sorted(typed) == sorted(meant) or SequenceMatcher(None, typed, meant).ratio() >= 0.85


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text.split())
    if len(line) <= width:
        return line
    return line[: width - 1] + "…"


def last_lines(text: str, count: int, width: int = 300) -> list[str]:
    return [line[:width] for line in text.rstrip().splitlines()[-count:]]


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


def first_few(names: list[str] | tuple[str, ...], most: int = 8) -> str:
    """The first names of a list that may be long."""
    shown = ", ".join(names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most} more"
