"""Notes that only save time. One that is lost or unreadable counts as never written.

They are marshalled, since they hold file names, and those need not be Unicode.
"""

import marshal
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from keiyaku.system.files import write_atomically

T = TypeVar("T")


def read(path: Path, kind: type[T]) -> T | None:
    with suppress(OSError, EOFError, ValueError, TypeError, msgspec.ValidationError):
        return msgspec.convert(marshal.loads(path.read_bytes()), kind)
    return None


def write(path: Path, note: object) -> None:
    write_atomically(path, marshal.dumps(msgspec.to_builtins(note)), 0o600, durable=False)
