"""What workers wanted a person to know, picked from their accounts."""

import re
from collections.abc import Iterable

LONGEST_ENDING = 400


def marked(accounts: Iterable[str], mark: str) -> list[str]:
    """The lines that begin with `mark` and a colon, also in a list or in bold. None repeats."""
    pattern = rf"(?m)^[ \t*_`>+-]*(?:\d+[.)] +[*_]*)?{mark}[*_`]*:[*_]*[ \t]*(\S.*)"
    found = [text.strip() for account in accounts for text in re.findall(pattern, account)]
    return [text for text in dict.fromkeys(found) if text.lower().rstrip(".") != "none"]


def ending(account: str) -> str:
    """Its last paragraph, which is where an agent tends to put its doubts."""
    last = account.strip().rpartition("\n\n")[2]
    if len(last) > LONGEST_ENDING:
        return f"…{last[-LONGEST_ENDING:]}"
    return last
