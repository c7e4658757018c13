"""What the disk says of a file that a goal requires."""

import os
from collections.abc import Callable

from keiyaku.evidence.transcript.requirements import FileFacts


def file_facts(since: float) -> Callable[[str], FileFacts | None]:
    def facts(path: str) -> FileFacts | None:
        if not os.path.isfile(path):
            return None
        return FileFacts(os.path.getsize(path), os.path.getmtime(path) >= since)

    return facts
