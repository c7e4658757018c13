"""The lines that one commit has and another lacks."""

import codecs
import os

from msgspec import Struct

from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

_HUNK = lazy_pattern(r"@@ -\S+ \+(\d+)")


class AddedLine(Struct, frozen=True):
    path: str
    number: int
    text: str


def added_lines(
    git: Git, old: str, new: str, *, mentioning: str | None = None, path: str | None = None
) -> list[AddedLine]:
    """`mentioning` is a regular expression, in any case. Files that never match it are left out.

    Every file is read as text, or a NUL or an attribute would keep its lines out of sight.
    """
    arguments = ["diff-tree", "-p", "-U0", "--text", "--no-renames", "--no-color", "--no-prefix"]
    if mentioning:
        arguments += ["--regexp-ignore-case", f"-G{mentioning}"]
    arguments += [old, new]
    if path:
        arguments += ["--", path]

    found = []
    name = ""
    number = 0
    in_header = False
    for line in git(*arguments).split("\n"):
        hunk = _HUNK.match(line)
        if line.startswith("diff --git "):
            in_header = True
        elif hunk:
            in_header = False
            number = int(hunk[1])
        elif in_header and line.startswith("+++ "):
            name = _unquoted(line.removeprefix("+++ ").removesuffix("\t"))
        elif not in_header and line.startswith("+"):
            found.append(AddedLine(name, number, line[1:]))
            number += 1
    return found


def _unquoted(name: str) -> str:
    """Git writes an unusual name as C would write its bytes."""
    if not name.startswith('"'):
        return name
    unescaped = codecs.decode(os.fsencode(name[1:-1]), "unicode_escape")
    return os.fsdecode(unescaped.encode("latin-1"))
