"""Which lines a page holds, which of them get colours, and how they are grouped.

One grouping serves both the unified and the side-by-side view, which differ only in style.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from pygments.lexer import Lexer

from keiyaku.web.diff import paint
from keiyaku.web.diff.parse import File, Hunk, Line

MOST_LINES = 20_000  # On one page. A file that does not fit is folded.
COLOURED_AT_ONCE = 600  # The page fetches the colours of the other lines once it is open.
COLOURING_SECONDS = 5
CHUNK_LINES = 50  # A browser lays a chunk out only when it comes into sight.

Run = list[Line]  # Lines that are unchanged, or removed lines and those that replace them.


class Chunk(Struct):
    header: str  # Of the hunk, if this is its first chunk.
    runs: list[Run]
    size: int = 0


class Shown(Struct):
    number: int
    file: File
    name: str
    chunks: list[Chunk]
    left_out: int  # Lines that are not on this page.
    plain: bool  # Its colours are yet to be fetched.


def lay_out(
    files: Sequence[File], *, only: int | None = None, colours: int = COLOURED_AT_ONCE
) -> list[Shown]:
    """With `only`, every other file is folded, and that one is cut if it is still too long."""
    deadline = time.monotonic() + COLOURING_SECONDS
    room = MOST_LINES
    shown = []
    for number, file in enumerate(files):
        hunks = []
        if number == only or (only is None and file.size <= room):
            hunks = _first_lines(file.hunks, room)
        size = sum(len(hunk.lines) for hunk in hunks)
        room -= size
        lexer = None
        plain = size > colours
        if size and not plain and time.monotonic() < deadline:
            colours -= size
            lexer = paint.lexer_for(file.stat.path)
        chunks = []
        for hunk in hunks:
            chunks += _chunks(hunk.header, _painted(hunk, lexer, deadline))
        name = paint.name_of(file.stat.path)
        shown.append(Shown(number, file, name, chunks, file.size - size, plain))
    return shown


def lines_of(shown: Shown) -> Iterator[Line]:
    for chunk in shown.chunks:
        for run in chunk.runs:
            yield from run


def unplaced(shown: Shown, numbers: Collection[int]) -> list[int]:
    """Those of these lines of the new file that the page does not hold."""
    if not numbers:
        return []
    return sorted(set(numbers) - {line.new for line in lines_of(shown) if line.new})


def _first_lines(hunks: Sequence[Hunk], room: int) -> list[Hunk]:
    kept = []
    for hunk in hunks:
        if room > 0:
            kept.append(Hunk(hunk.header, hunk.lines[:room]))
        room -= len(hunk.lines)
    return kept


def _painted(hunk: Hunk, lexer: Lexer | None, deadline: float) -> list[Run]:
    pieces: dict[int, list[paint.Piece]] = {}
    # Each side is read by itself, since only a side is a piece of a real file.
    for kind, other in (("del", "add"), ("add", "del")):
        if lexer and any(line.kind == kind for line in hunk.lines):
            side = [line for line in hunk.lines if line.kind != other]
            pieces.update(zip(map(id, side), paint.colour(side, lexer, deadline), strict=False))
    runs = [list(run) for _, run in groupby(hunk.lines, lambda line: line.kind == "same")]
    for run in runs:
        spans = _changed_words(run)
        for line in run:
            line.html = paint.html_of(line, pieces.get(id(line), ()), spans.get(id(line), (0, 0)))
    return runs


def _changed_words(run: Run) -> dict[int, paint.Span]:
    removed = [line for line in run if line.kind == "del"]
    added = [line for line in run if line.kind == "add"]
    spans = {}
    for old, new in zip(removed, added, strict=False):
        found = paint.changed_words(old.text, new.text)
        if found:
            spans[id(old)] = found[0]
            spans[id(new)] = found[1]
    return spans


def _chunks(header: str, runs: Sequence[Run]) -> list[Chunk]:
    chunks = [Chunk(header, [])]
    for run in runs:
        parts = [run]
        if run[0].kind == run[-1].kind:  # A replacement stays whole, so that its sides line up.
            parts = [run[at : at + CHUNK_LINES] for at in range(0, len(run), CHUNK_LINES)]
        for part in parts:
            if chunks[-1].size >= CHUNK_LINES:
                chunks.append(Chunk("", []))
            chunks[-1].runs.append(part)
            chunks[-1].size += len(part)
    return chunks
