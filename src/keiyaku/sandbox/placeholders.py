"""Empty stand-ins for files that must not be created even for a moment.

Keiyaku's own git obeys a file that the configuration includes, so it would be too late to set
such a file aside afterwards. A stand-in lasts as long as any sandbox needs it.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock


def hold(record: Path, files: Sequence[Path]) -> list[Path]:
    """Stand in for those that are missing. `record` lies beside those of the other sandboxes."""
    if not files:
        return []
    with Lock(record.with_name(".lock")):
        others = _held_in(record.parent)
        held: list[Path] = []
        if record.exists():  # It can write more than one checkout.
            held += _read(record)
        for file in files:
            # If its directory is missing too, an empty directory stands in.
            for path in (*reversed(file.parents), file):
                if path in others or not os.path.lexists(path):
                    held.append(path)
                    break
        write_atomically(record, msgpack.encode([os.fsencode(path) for path in held]))
        for path in held:
            if path in files:
                path.touch()
            elif not path.exists():
                path.mkdir()
    return held


def release(record: Path) -> None:
    if not record.exists():
        return
    with Lock(record.with_name(".lock")):
        own = _read(record)
        record.unlink()
        for path in own - _held_in(record.parent):
            with suppress(OSError):  # The user has removed it, or has put something in it.
                if path.is_dir():
                    path.rmdir()
                elif not path.stat().st_size:
                    path.unlink()


def _held_in(directory: Path) -> set[Path]:
    held = set()
    for record in directory.glob("[!.]*"):
        held |= _read(record)
    return held


def _read(record: Path) -> set[Path]:
    paths = msgpack.decode(record.read_bytes(), type=list[bytes])
    return {Path(os.fsdecode(path)) for path in paths}
