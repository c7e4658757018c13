"""A directory as bytes, and back."""

import io
import tarfile
from pathlib import Path

from keiyaku.errors import Refused
from keiyaku.system.text import MIB, check_size

LIMIT = 256 * MIB
LEFT_OUT = (".git", "__pycache__")


def pack(directory: Path) -> bytes:
    """The same files give the same bytes. Git's history is left out."""
    if not directory.is_dir():
        raise Refused("no-directory", f"{directory} is not a directory")
    packed = io.BytesIO()

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if Path(entry.name).name in LEFT_OUT:
            return None
        check_size(packed.tell() + entry.size, str(directory), LIMIT)
        return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="")

    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(directory, ".", filter=plain)
    return packed.getvalue()


def unpack(data: bytes, directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            archive.extractall(directory, filter="data")
    except tarfile.TarError as error:
        raise Refused("bad-archive", f"these files cannot be copied safely: {error}") from error
    return directory
