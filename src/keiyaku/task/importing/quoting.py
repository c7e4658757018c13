"""Somebody else's words as a task's title and body, in which they cannot become terms.

A task's body is read as a contract, whose sections run commands and waive proof. So the words go in
a fence. A block quote would not do, since the contract's parser reads the fences inside one.
"""

import re
from collections.abc import Sequence

from keiyaku.forge import imported_text
from keiyaku.system.text import one_line, printable

TITLE_WIDTH = 200
MOST_CHARACTERS = 100_000  # Of the text, and of the criteria. Together they fit in a task's file.

# A model reads the tag characters as letters, and a person does not see them at all.
_UNSEEN = "[\ufeff\U000e0000-\U000e007f]"
_BEGINS_A_BLOCK = r"^([0-9]+(?=[.)])|(?=```|[~#>+*_<\[-]))"


def title(words: str, fallback: str) -> str:
    line = one_line(_plain(words), TITLE_WIDTH)
    if not line.strip("# "):  # Markdown would take that for an empty heading.
        return line_of(fallback)
    return line


def line_of(words: str) -> str:
    return one_line(_plain(words), TITLE_WIDTH)


def body(origin: str, heading: str, text: str, criteria: Sequence[str] = ()) -> str:
    """`origin` ends the sentence "This comes from". `heading` is the title before it was cut."""
    whole = _plain(f"{heading}\n\n{text}").strip()
    if len(whole) > MOST_CHARACTERS:
        whole = f"{whole[:MOST_CHARACTERS]}\n(The rest is left out.)"
    quoted = imported_text.framed(line_of(origin), whole)
    listed = "\n".join(filter(None, map(_item, criteria)))
    if not listed:
        return quoted
    return f"{quoted}\n\n## Criteria\n{listed[:MOST_CHARACTERS]}"


def listed_in(text: str) -> list[str]:
    """The items of a list, without bullets and boxes. Lines of prose count as items too."""
    items: list[str] = []
    for line in text.splitlines():
        bullet = re.match(r"\s*([-*+]|[0-9]+[.)])\s+(\[.\]\s*(#[0-9]+\s)?)?", line)
        if bullet:
            items.append(line[bullet.end() :])
        elif items and line.startswith((" ", "\t")):
            items[-1] += line
        elif line.strip():
            items.append(line)
    return items


def _item(words: str) -> str:
    line = " ".join(_plain(words).split())
    if not line:
        return ""
    return "- " + re.sub(_BEGINS_A_BLOCK, r"\1\\", line)


def _plain(words: str) -> str:
    return re.sub(_UNSEEN, "", printable(re.sub(r"\r\n?", "\n", words)))
