"""A line as HTML: its colours, its changed words, and whatever would not show by itself."""

import re
import time
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from pathlib import PurePosixPath
from typing import Any

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from keiyaku.system.patterns import lazy_pattern
from keiyaku.web.diff.parse import Line

LONGEST_COLOURED = 500  # Some lexers take very long over a long line.
LONGEST_SHOWN = 10_000

Piece = tuple[str, str]  # A class of the style sheet, and text.
Span = tuple[int, int]

_CLASSES = (
    (Comment.Preproc, "k"),
    (Comment, "c"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (String, "s"),
    (Number, "n"),
    (Name.Builtin, "n"),
    (Name.Attribute, "n"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Decorator, "f"),
    (Name.Tag, "f"),
)
_UNUSUAL = lazy_pattern(r"[^\t -~]")
# Python calls these printable, but they draw nothing.
_BLANK = lazy_pattern(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)
_WORD = lazy_pattern(r"\w+|.", re.DOTALL)


def lexer_for(path: str) -> Lexer | None:
    name = PurePosixPath(path)
    if name.suffix:
        return _lexer(f"file{name.suffix}")
    return _lexer(name.name)


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    if not found:
        return None
    lexer: Lexer = found()
    return lexer


@lru_cache(maxsize=1024)
def _class_of(token: Any) -> str:
    return next((name for family, name in _CLASSES if token in family), "")


def colour(lines: Sequence[Line], lexer: Lexer, deadline: float) -> list[list[Piece]]:
    """The pieces of each of these consecutive lines, as far as the time allows."""
    source = []
    for line in lines:
        if len(line.text) <= LONGEST_COLOURED:
            source.append(line.text)
        source.append("\n")
    rows: list[list[Piece]] = [[]]
    for _, token, text in lexer.get_tokens_unprocessed("".join(source)):
        name = _class_of(token)
        first, *others = text.split("\n")
        row = rows[-1]
        if row and row[-1][0] == name:
            row[-1] = (name, row[-1][1] + first)
        else:
            row.append((name, first))
        rows += [[(name, other)] for other in others]
        if time.monotonic() > deadline:
            break
    return rows


def changed_words(old: str, new: str) -> tuple[Span, Span] | None:
    """What lies between the words with which both begin and end, if they are much alike."""
    longest = max(len(old), len(new))
    if longest > LONGEST_COLOURED:
        return None
    before = _WORD.findall(old)
    after = _WORD.findall(new)
    head = _shared_start(before, after)
    tail = _shared_start(before[len(head) :][::-1], after[len(head) :][::-1])
    start = len("".join(head))
    end = len("".join(tail))
    if len("".join([*head, *tail]).strip()) * 4 < max(len(old.strip()), len(new.strip())):
        return None
    return (start, len(old) - end), (start, len(new) - end)


def _shared_start(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    shared = []
    for word, other in zip(ours, theirs, strict=False):
        if word != other:
            break
        shared.append(word)
    return shared


def html_of(line: Line, pieces: Sequence[Piece] = (), changed: Span = (0, 0)) -> Markup:
    # No lexer may alter what the reviewer reads.
    if not pieces or "".join(text for _, text in pieces) != line.text:
        pieces = [("", line.text[:LONGEST_SHOWN])]
    start, end = changed
    parts = []
    if start < end:
        parts.append(_html(_between(pieces, 0, start)))
        parts.append(f"<mark>{_html(_between(pieces, start, end))}</mark>")
        pieces = _between(pieces, end, len(line.text))
    parts.append(_html(pieces))
    if len(line.text) > LONGEST_SHOWN:
        more = len(line.text) - LONGEST_SHOWN
        parts.append(f'<span class="unseen">{more:,} more characters are not shown</span>')
    if line.crlf:
        parts.append('<span class="ending">CR</span>')
    if line.unended:
        parts.append('<span class="ending">no final newline</span>')
    return Markup("".join(parts))


def name_of(path: str) -> str:
    """A file's name, with all that would not show spelled out."""
    return re.sub(r"[^ -~]", lambda found: _spelled(found[0]), path)


def _between(pieces: Sequence[Piece], start: int, end: int) -> list[Piece]:
    found = []
    at = 0
    for name, text in pieces:
        found.append((name, text[max(start - at, 0) : max(end - at, 0)]))
        at += len(text)
    return found


def _html(pieces: Sequence[Piece]) -> str:
    parts = []
    for name, text in pieces:
        safe = _UNUSUAL.sub(_marked, escape(text, quote=False))
        if name and text:
            safe = f'<span class="{name}">{safe}</span>'
        parts.append(safe)
    return "".join(parts)


def _marked(found: re.Match[str]) -> str:
    spelled = _spelled(found[0])
    if spelled == found[0]:
        return spelled
    return f'<span class="unseen">{spelled}</span>'


def _spelled(character: str) -> str:
    if character.isprintable() and not _BLANK.match(character):
        return character
    return ascii(character)[1:-1]
