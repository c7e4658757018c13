"""Streams of bytes, and the threads and sockets that carry them for one gateway."""

import resource
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from keiyaku.sandbox.network import resolver
from keiyaku.sandbox.network.addresses import Address
from keiyaku.system.units import Deadline

CHUNK = 1 << 16
CONNECT_SECONDS = 10
GREETING_SECONDS = 60  # For a request's head, a proxy's answer or a TLS handshake.
CLOSE_SECONDS = 2  # Nothing can interrupt a thread that waits for the resolver.
MOST_CONNECTIONS = 512
# One sandbox that is greedy leaves this many to each of the others in the same process.
FEWEST_CONNECTIONS = 4


class Stream:
    """One thread may read it while another writes it."""

    def __init__(self, raw: socket.socket) -> None:
        self.raw = raw
        self._unread = b""

    def read(self, most: int = CHUNK) -> bytes:
        """Whatever has come, which is empty only at the end."""
        if not self._unread:
            self._unread = self._receive()
        data = self._unread[:most]
        self._unread = self._unread[most:]
        return data

    def read_exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            data += self._read_more(count - len(data))
        return data

    def read_line(self, most: int) -> bytes:
        """With its line ending. Raises ValueError if it is longer than `most`."""
        line = b""
        while b"\n" not in line and len(line) <= most:
            line += self._read_more(CHUNK)
        line, ending, rest = line.partition(b"\n")
        self._unread = rest + self._unread
        if len(line) >= most:
            raise ValueError("its headers are too long")
        return line + ending

    def write(self, data: bytes) -> None:
        self.raw.sendall(data)

    def end_writing(self) -> None:
        with suppress(OSError):
            self.raw.shutdown(socket.SHUT_WR)

    def _read_more(self, most: int) -> bytes:
        data = self.read(most)
        if not data:
            raise ConnectionError("the connection was closed")
        return data

    def _receive(self) -> bytes:
        return self.raw.recv(CHUNK)


class Connection:
    """A connection from the sandbox, with the socket that we open for it."""

    def __init__(self, accepted: socket.socket) -> None:
        self.client = Stream(accepted)
        self._sockets = [accepted]
        self._lock = threading.Lock()
        self._aborted = False
        _send_at_once(accepted)

    def dial(self, found: Sequence[Address], port: int) -> Stream:
        """Connect to the first of these very addresses that answers."""
        failure = OSError("its name cannot be resolved")
        for address in found:
            try:
                return self._dial_one(address, port)
            except OSError as error:
                failure = error
        raise failure

    def both_ways(self, upload: Callable[[], None], download: Callable[[], None]) -> None:
        """Run the two side by side, until both have ended or one has failed."""

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except (OSError, ValueError):
                self.abort()

        for each in self._sockets:
            each.settimeout(None)  # A model may think for as long as it likes.
        uploading = threading.Thread(target=guarded, args=(upload,), daemon=True)
        uploading.start()
        guarded(download)
        uploading.join()

    def tunnel(self, server: Stream) -> None:
        self.both_ways(lambda: copy(self.client, server), lambda: copy(server, self.client))

    def abort(self) -> None:
        """Wake its threads. Only `close` frees the descriptors, so none is reused under them."""
        with self._lock:
            self._aborted = True
            for each in self._sockets:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            while self._sockets:
                self._sockets.pop().close()

    def _dial_one(self, address: Address, port: int) -> Stream:
        with self._lock:
            if self._aborted:
                raise ConnectionAbortedError("the sandbox has closed")
            raw = socket.socket(resolver.family(address), socket.SOCK_STREAM)
            self._sockets.append(raw)
        try:
            raw.settimeout(CONNECT_SECONDS)
            raw.connect((str(address), port))
        except OSError:
            with self._lock:
                self._sockets.pop().close()
            raise
        raw.settimeout(GREETING_SECONDS)
        _send_at_once(raw)
        return Stream(raw)


class Connections:
    """Those of one gateway. The bound on them is for the whole process, as descriptors are."""

    _lock = threading.Lock()
    _in_process = 0

    def __init__(self) -> None:
        self._open: dict[Connection, threading.Thread] = {}
        self._closed = False

    def start(self, accepted: socket.socket, serve: Callable[[Connection], None]) -> bool:
        """Serve it in a thread. If there is no room, this returns False and leaves it open."""
        with self._lock:
            is_full = Connections._in_process >= most_connections()
            if self._closed or (is_full and len(self._open) >= FEWEST_CONNECTIONS):
                return False
            connection = Connection(accepted)
            thread = threading.Thread(target=self._run, args=(connection, serve), daemon=True)
            try:
                thread.start()
            except RuntimeError:  # The system has no thread to spare.
                return False
            self._open[connection] = thread
            Connections._in_process += 1
        return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            remaining = dict(self._open)
        for connection in remaining:
            connection.abort()
        deadline = Deadline(CLOSE_SECONDS)
        for thread in remaining.values():
            thread.join(deadline.left(CLOSE_SECONDS))

    def _run(self, connection: Connection, serve: Callable[[Connection], None]) -> None:
        try:
            with suppress(OSError):  # One end has gone, and the other learns that from the close.
                serve(connection)
        finally:
            connection.close()
            with self._lock:
                del self._open[connection]
                Connections._in_process -= 1


def most_connections() -> int:
    """Each takes two descriptors, so half of ours stay free."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return MOST_CONNECTIONS
    return min(MOST_CONNECTIONS, soft // 4)


def copy(source: Stream, sink: Stream) -> None:
    while data := source.read():
        sink.write(data)
    sink.end_writing()


def _send_at_once(raw: socket.socket) -> None:
    with suppress(OSError):
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
