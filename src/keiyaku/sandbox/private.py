"""A sandbox's own home and temporary directory.

The process can write both, and may have left links in them that lead anywhere. Keiyaku is not
confined, so it never follows a link there.
"""

import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from shutil import rmtree

from keiyaku.errors import Fault
from keiyaku.sandbox.model import Needs

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def furnish_home(home: Path, needs: Sequence[Needs]) -> None:
    """Put the links and files that are needed in place, over whatever is there."""
    for each in needs:
        for name, target in each.home_links.items():
            with _vacated(home, name) as (parent, leaf):
                os.symlink(target, leaf, dir_fd=parent)
        for name, content in each.home_files.items():
            write_file(home, name, content)


def write_file(root: Path, name: str, content: bytes) -> None:
    """Replace a file beneath a directory that the process can write. A reader sees no part."""
    path = PurePosixPath(name)
    draft = f".{os.urandom(6).hex()}.partial"
    with opened(root, path.parent.parts) as parent:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600, dir_fd=parent), "wb") as file:
            file.write(content)
        if _is_directory(parent, path.name):
            rmtree(path.name, dir_fd=parent)
        os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)


@contextmanager
def opened(root: Path, names: Sequence[str]) -> Iterator[int]:
    """A descriptor of the real directory at these names, which is made if something else is."""
    current = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            if not _is_directory(current, name):
                # A sandbox that starts beside this one may have made the directory just now.
                # macOS refuses to unlink one with the error for permissions.
                with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                    os.unlink(name, dir_fd=current)
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=current)
            outer = current
            current = os.open(name, _DIRECTORY, dir_fd=outer)
            os.close(outer)
        yield current
    finally:
        os.close(current)


def short_name(directory: Path) -> Path:
    """A link to `directory` that leaves room for a Unix socket's name, whose limit is 104 bytes."""
    links = Path(f"/tmp/keiyaku-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise Fault("system", f"{links} belongs to somebody else", "have it removed")
    # The same directory gets the same name, so a worker's temporary paths outlast a turn.
    path = os.fsencode(directory)
    link = links / f"{zlib.crc32(path):08x}{zlib.adler32(path):08x}"
    for old in links.iterdir():
        if not os.path.exists(old):
            old.unlink(missing_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(directory)
    return link


@contextmanager
def _vacated(root: Path, name: str) -> Iterator[tuple[int, str]]:
    path = PurePosixPath(name)
    with opened(root, path.parent.parts) as parent:
        if _is_directory(parent, path.name):
            rmtree(path.name, dir_fd=parent)
        with suppress(FileNotFoundError):
            os.unlink(path.name, dir_fd=parent)
        yield parent, path.name


def _is_directory(parent: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False
