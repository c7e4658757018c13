"""The words that trackers use for priorities."""

import re

_WORDS = {
    "critical": 0,
    "urgent": 0,
    "highest": 0,
    "high": 1,
    "medium": 2,
    "normal": 2,
    "low": 3,
    "lowest": 3,
}
LAST = 3


def of_word(word: str) -> int | None:
    """Such as `High`, `P1` or `1`."""
    word = word.strip().lower()
    if re.fullmatch("p?[0-9]", word):
        return min(int(word[-1]), LAST)
    return _WORDS.get(word)


def of_label(label: str) -> int | None:
    """Such as `P1`, `priority: high` or `Priority/Low`. A bare `high` could mean anything."""
    found = re.fullmatch(r"(?i)(p[0-9])|prio(?:rity)?[\W_]+(\w+)|(\w+)[\W_]priority", label.strip())
    if not found:
        return None
    return of_word(found[1] or found[2] or found[3])
