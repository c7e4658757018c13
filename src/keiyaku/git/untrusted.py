"""A directory that a worker can write. Keiyaku is not confined, so it follows no link there."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfileobj, rmtree
from typing import BinaryIO

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
LARGEST_TEXT = 256 << 20
DEEPEST = 32


class Untrusted:
    """Names are relative, with slashes. What is not a plain file counts as missing."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def open(self, name: str) -> BinaryIO:
        # Without O_NONBLOCK, a named pipe would hold us for ever.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with self._parent(name) as (parent, leaf):
            descriptor = os.open(leaf, flags, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(f"{self.root / name} is not a plain file")
        return open(descriptor, "rb")

    def read(self, name: str) -> bytes:
        with suppress(OSError), self.open(name) as file:
            return file.read(min(os.fstat(file.fileno()).st_size, LARGEST_TEXT))
        return b""

    def line(self, name: str) -> str:
        return os.fsdecode(self.read(name)).partition("\n")[0].strip()

    def version(self, name: str) -> str:
        """Changes whenever the file does. It is empty if there is nothing by that name."""
        with suppress(OSError), self._parent(name) as (parent, leaf):
            status = os.stat(leaf, dir_fd=parent, follow_symlinks=False)
            return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return ""

    def names(self) -> list[str]:
        with suppress(OSError), self._directory([]) as directory:
            return os.listdir(directory)
        return []

    def files(self, top: str) -> list[str]:
        """The plain files at any depth beneath `top`."""
        found: list[str] = []
        entries = []
        with suppress(OSError), self._directory(top.split("/")) as directory:
            for entry in os.scandir(directory):
                if entry.is_file(follow_symlinks=False):
                    found.append(f"{top}/{entry.name}")
                elif entry.is_dir(follow_symlinks=False) and top.count("/") < DEEPEST:
                    entries.append(f"{top}/{entry.name}")
        for inner in entries:
            found += self.files(inner)
        return found

    def copy_out(self, name: str, copy: Path) -> None:
        with self.open(name) as source, copy.open("wb") as destination:
            copyfileobj(source, destination)

    def link_out(self, name: str, link: Path) -> None:
        """Give a plain file a second name, which the worker cannot turn into something else."""
        with self._parent(name) as (parent, leaf):
            os.link(leaf, link, src_dir_fd=parent, follow_symlinks=False)
        if not stat.S_ISREG(link.lstat().st_mode):
            link.unlink()

    def write(self, name: str, content: bytes, mode: int = 0o644, time_ns: int = 0) -> None:
        """Replace whatever has this name. A reader sees no part."""
        draft = f".{os.urandom(6).hex()}.partial"
        with self._parent(name, make=True) as (parent, leaf):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, mode, dir_fd=parent), "wb") as file:
                file.write(content)
                file.flush()
                if time_ns:
                    os.utime(file.fileno(), ns=(time_ns, time_ns))
            if _is_directory(parent, leaf):
                rmtree(leaf, dir_fd=parent)
            os.replace(draft, leaf, src_dir_fd=parent, dst_dir_fd=parent)

    def ensure(self, name: str, content: bytes) -> None:
        if self.read(name) != content:
            self.write(name, content)

    def make_directory(self, name: str) -> None:
        with self._directory(name.split("/"), make=True):
            pass

    def remove(self, name: str) -> None:
        with suppress(OSError), self._parent(name) as (parent, leaf):
            if _is_directory(parent, leaf):
                rmtree(leaf, dir_fd=parent)
            else:
                os.unlink(leaf, dir_fd=parent)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Hold git's lock on a file. Raises `FileExistsError` if another holds it."""
        with self._parent(f"{name}.lock") as (parent, leaf):
            os.close(os.open(leaf, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent))
        try:
            yield
        finally:
            self.remove(f"{name}.lock")

    @contextmanager
    def _parent(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *directories, leaf = name.split("/")
        with self._directory(directories, make=make) as parent:
            yield parent, leaf

    @contextmanager
    def _directory(self, names: list[str], *, make: bool = False) -> Iterator[int]:
        if ".." in names:
            raise FileNotFoundError(f"{'/'.join(names)} leads out of {self.root}")
        current = os.open(self.root, _DIRECTORY)
        try:
            for name in names:
                if make and not _is_directory(current, name):
                    with suppress(FileNotFoundError):
                        os.unlink(name, dir_fd=current)
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=current)
                outer = current
                current = os.open(name, _DIRECTORY, dir_fd=outer)
                os.close(outer)
            yield current
        finally:
            os.close(current)


def _is_directory(parent: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False
