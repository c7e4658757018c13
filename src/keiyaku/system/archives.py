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
        entry.mtime = entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(directory, ".", filter=plain)
    return packed.getvalue()


def unpack(data: bytes, directory: Path) -> Path:
    """Not by `extractall`, whose safe filter Debian 12's Python 3.11.2 lacks."""
    directory.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for entry in archive:
            path = directory / entry.name
            if not path.resolve().is_relative_to(directory.resolve()):
                raise Refused("bad-archive", f"{entry.name} leads out of its directory")
            if entry.isdir():
                path.mkdir(exist_ok=True)
            elif entry.issym():
                path.symlink_to(entry.linkname)
            elif entry.isfile() or entry.islnk():
                content = archive.extractfile(entry)
                assert content
                path.write_bytes(content.read())
                path.chmod(entry.mode & 0o755 | 0o600)
    return directory
