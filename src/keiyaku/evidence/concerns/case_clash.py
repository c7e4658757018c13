"""Names that are one file on macOS and Windows, where a checkout can hold only one of them."""

import unicodedata
from collections.abc import Iterable, Iterator

from keiyaku.evidence.concerns.model import Concern, quoting


def find(new: Iterable[str], names: Iterable[str]) -> Iterator[Concern]:
    """Both hold directories as well as files. `new` are those of `names` that the target lacks."""
    spellings: dict[str, set[str]] = {}
    for name in names:
        spellings.setdefault(_folded(name), set()).add(name)
    for name in new:
        others = spellings.pop(_folded(name), set()) - {name}
        if others:
            yield quoting("case-clash", name, 1, min(others), True)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
