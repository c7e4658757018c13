"""How a worker's own commands reach its supervisor. Files, since some sandboxes block sockets.

The worker makes a FIFO `ID.reply`, puts its request in `ID.request`, and writes a byte to `bell`.
Replies come back as lines. Whose mailbox it is says who is calling; nothing in a request does.
The worker can write this directory, so the supervisor follows no link in it.
"""

import os
import select
import stat
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.variables import MAILBOX_VARIABLE
from keiyaku.errors import Fault
from keiyaku.system.text import MIB
from keiyaku.world import World

LINK = "mailbox"  # In the World's state, as a confined worker sees that.
LARGEST_REQUEST = 64 * MIB
MOST_AT_ONCE = 256
LIVENESS_SECONDS = 1

Reply = Callable[[bytes], None]
Dispatch = Callable[[bytes, Reply], None]


def directory(world: World, worker: str) -> Path:
    from keiyaku.sandbox import place_of

    return place_of(world, worker) / "mailbox"


def find(world: World) -> Path | None:
    """This process's mailbox, if it belongs to a worker."""
    if named := os.environ.get(MAILBOX_VARIABLE):
        return Path(named)
    return world.state / LINK if (world.state / LINK).is_symlink() else None


def exchange(box: Path, request: bytes) -> Generator[bytes, None, None]:
    """Post a request, and yield its replies. It is for the caller to know the last."""
    name = box / os.urandom(8).hex()
    os.mkfifo(name.with_suffix(".reply"), 0o600)
    # Opened for writing too, so that it does not read as ended before the supervisor comes.
    replies = os.open(name.with_suffix(".reply"), os.O_RDWR)
    try:
        name.write_bytes(request)
        name.rename(name.with_suffix(".request"))
        pending = bytearray()
        while True:
            _ring(box)
            while select.select([replies], [], [], LIVENESS_SECONDS)[0]:
                chunk = os.read(replies, 1 << 16)
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    yield from map(bytes, lines)
    finally:
        os.close(replies)
        for suffix in (".reply", ".request"):
            name.with_suffix(suffix).unlink(missing_ok=True)


def _ring(box: Path) -> None:
    try:
        bell = os.open(box / "bell", os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        raise Fault("no-supervisor", "this worker's supervisor has gone") from error
    with suppress(BlockingIOError):
        os.write(bell, b"!")
    os.close(bell)


def serve(box: Path, dispatch: Dispatch) -> None:
    """Answer requests from now on, each in a thread that ends with this process."""
    from keiyaku.system.files import remove_tree

    remove_tree(box)  # A request of an earlier run has nobody waiting for it.
    box.mkdir(mode=0o700, parents=True)
    os.mkfifo(box / "bell", 0o600)
    bell = os.open(box / "bell", os.O_RDWR)
    room = threading.Semaphore(MOST_AT_ONCE)

    def answer(request: bytes, replies: int) -> None:
        # A caller who has gone no longer hears, but what it asked for is carried through.
        def reply(line: bytes) -> None:
            unsent = memoryview(line + b"\n")
            with writing, suppress(BrokenPipeError):
                while unsent:
                    unsent = unsent[os.write(replies, unsent) :]

        writing = threading.Lock()
        try:
            dispatch(request, reply)
        finally:
            os.close(replies)
            room.release()

    def listen() -> None:
        while os.read(bell, 1 << 16):
            for path in box.glob("*.request"):
                with suppress(OSError):
                    taken = _take(path)
                    room.acquire()
                    threading.Thread(target=answer, args=taken, daemon=True).start()

    threading.Thread(target=listen, daemon=True).start()


def _take(path: Path) -> tuple[bytes, int]:
    with open(_open(path, os.O_RDONLY, stat.S_ISREG), "rb") as file:
        path.unlink()
        request = file.read(LARGEST_REQUEST)
    return request, _open(path.with_suffix(".reply"), os.O_WRONLY, stat.S_ISFIFO)


def _open(path: Path, flags: int, is_right_kind: Callable[[int], bool]) -> int:
    fd = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not is_right_kind(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not what it should be")
    os.set_blocking(fd, True)
    return fd
