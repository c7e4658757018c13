"""Task files that git tracks."""

import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from keiyaku.errors import Refused
from keiyaku.system.units import format_time
from keiyaku.task import files
from keiyaku.task.model import Task


def edited(text: str, id: str, change: Callable[[Task], Task]) -> str:
    """The text of a committed file after a change. One that cannot be read stays as it is."""
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        before = files.parse(plain, id, id)
        after = change(before)
        if after == before:
            return text
        return files.rewrite(plain, before, replace(after, updated_at=format_time(time.time())), id)
    except Refused:
        return text


def differ_only_in_times(one: str, other: str) -> bool:
    times = r"(?m)^(createdAt|updatedAt): \S+\n"
    return one != other and re.sub(times, "", one) == re.sub(times, "", other)
