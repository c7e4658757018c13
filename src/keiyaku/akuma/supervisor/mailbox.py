"""How a worker's own commands reach its supervisor. Files, since some sandboxes block sockets.

The worker makes a FIFO `ID.reply`, puts its request in `ID.request`, and writes a byte to `bell`.
Replies come back as lines. The mailbox says which worker is calling, and no request can.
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
from keiyaku.system.files import remove_tree
from keiyaku.system.text import MIB
from keiyaku.world import World

LINK = "mailbox"  # A confined worker finds this link to its mailbox in the World's state.
LARGEST_REQUEST = 64 * MIB
MOST_AT_ONCE = 256
LIVENESS_SECONDS = 1

Reply = Callable[[bytes], None]
Dispatch = Callable[[bytes, Reply], None]


def directory(world: World, worker: str) -> Path:
    # Every command imports this module, and most have no use for the sandbox.
    from keiyaku.sandbox.places import place_of

    return place_of(world, worker) / "mailbox"


def find(world: World) -> Path | None:
    """This process's mailbox, if it belongs to a worker."""
    named = os.environ.get(MAILBOX_VARIABLE)
    if named:
        return Path(named)
    link = world.state / LINK
    if link.is_symlink():
        return link
    return None


def exchange(box: Path, request: bytes) -> Generator[bytes, None, None]:
    """Post a request, and yield its replies. The caller must stop after the last one."""
    name = box / os.urandom(8).hex()
    os.mkfifo(name.with_suffix(".reply"), 0o600)
    # Opened for writing too, so that it does not read as ended before the supervisor comes.
    replies = os.open(name.with_suffix(".reply"), os.O_RDWR)
    try:
        name.write_bytes(request)
        name.rename(name.with_suffix(".request"))
        pending = bytearray()
        while True:
            _ring(box)  # After each silence too, to notice a supervisor that has died.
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
    remove_tree(box)  # Nobody waits any more for a request to an earlier supervisor.
    box.mkdir(mode=0o700, parents=True)
    os.mkfifo(box / "bell", 0o600)
    bell = os.open(box / "bell", os.O_RDWR)
    threading.Thread(target=_listen, args=(box, bell, dispatch), daemon=True).start()


def _listen(box: Path, bell: int, dispatch: Dispatch) -> None:
    room = threading.Semaphore(MOST_AT_ONCE)

    def answer(request: bytes, replies: int) -> None:
        try:
            dispatch(request, _replier(replies))
        finally:
            os.close(replies)
            room.release()

    while os.read(bell, 1 << 16):
        for path in box.glob("*.request"):
            with suppress(OSError):
                request = _take_request(path)
                replies = _open(path.with_suffix(".reply"), os.O_WRONLY, stat.S_ISFIFO)
                room.acquire()
                threading.Thread(target=answer, args=(request, replies), daemon=True).start()


def _replier(replies: int) -> Reply:
    """A function that writes whole lines to the FIFO, from any thread."""
    writing = threading.Lock()

    def reply(line: bytes) -> None:
        unsent = memoryview(line + b"\n")
        # A caller that has gone gets no replies, but its request is still carried out.
        with writing, suppress(BrokenPipeError):
            while unsent:
                written = os.write(replies, unsent)
                unsent = unsent[written:]

    return reply


def _take_request(path: Path) -> bytes:
    with open(_open(path, os.O_RDONLY, stat.S_ISREG), "rb") as file:
        path.unlink()
        return file.read(LARGEST_REQUEST)


def _open(path: Path, flags: int, is_right_kind: Callable[[int], bool]) -> int:
    fd = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not is_right_kind(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not what it should be")
    os.set_blocking(fd, True)
    return fd
