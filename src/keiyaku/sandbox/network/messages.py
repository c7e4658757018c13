"""HTTP/1.1 messages: reading their heads, and passing one request and its response along.

What two servers might read in two ways is refused with a ValueError.
"""

import re
import threading
from contextlib import suppress

from msgspec import Struct

from keiyaku.sandbox.network.streams import CHUNK, Connection, Stream, copy
from keiyaku.system.patterns import lazy_pattern

LONGEST_HEAD = 1 << 16
LINGER_SECONDS = 2
LINGER_READS = 256

_REQUEST_LINE = lazy_pattern(r"([A-Z-]+) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
_STATUS_LINE = lazy_pattern(r"HTTP/1\.[01] ([0-9]{3})( .*)?")
_HEADER = lazy_pattern(r"([!#-'*+.^-`|~\w-]+):([^\r\0]*)", re.ASCII)
_CHUNK_SIZE = lazy_pattern(rb"([0-9a-fA-F]{1,15})[ \t]*(;[^\r\n]*)?\r\n")
_FOR_ONE_HOP = ("keep-alive", "proxy-connection", "proxy-authorization")


class Head(Struct, frozen=True):
    first_line: str
    headers: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name]

    def without(self, *names: str) -> "Head":
        kept = [(key, value) for key, value in self.headers if key.lower() not in names]
        return Head(self.first_line, kept)

    def with_header(self, name: str, value: str) -> "Head":
        return Head(self.first_line, [(name, value), *self.without(name.lower()).headers])

    def encode(self) -> bytes:
        lines = [self.first_line, *(f"{name}: {value}" for name, value in self.headers)]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Request(Struct, frozen=True):
    method: str
    resource: str  # A path, a whole URL, or a host and port.
    version: str
    head: Head
    length: int | None  # Of its body. None if that comes in chunks.

    def onward(self, resource: str, host: str) -> Head:
        """Its head for the next server, which is asked to serve no other request after it."""
        head = Head(f"{self.method} {resource} {self.version}", self.head.headers)
        if not head.values("upgrade"):
            head = head.with_header("Connection", "close")
        return head.without(*_FOR_ONE_HOP).with_header("Host", host)


def read_request(client: Stream) -> Request:
    head = read_head(client)
    found = _REQUEST_LINE.fullmatch(head.first_line)
    if not found:
        raise ValueError("it is not an HTTP/1 request")
    return Request(found[1], found[2], found[3], head, _body_length(head))


def read_head(stream: Stream) -> Head:
    lines: list[str] = []
    room = LONGEST_HEAD
    while True:
        raw = stream.read_line(room)
        room -= len(raw)
        line = raw.decode("latin-1").removesuffix("\n").removesuffix("\r")
        if not line:
            break
        lines.append(line)
    if not lines:
        raise ValueError("it begins with an empty line")
    headers = []
    for line in lines[1:]:
        found = _HEADER.fullmatch(line)
        if not found:
            raise ValueError("one of its headers is malformed")
        headers.append((found[1], found[2].strip(" \t")))
    return Head(lines[0], headers)


def status_of(response: Head) -> int:
    found = _STATUS_LINE.fullmatch(response.first_line)
    if not found:
        raise ValueError("its answer is not HTTP")
    return int(found[1])


def own_response(status: str, text: str) -> bytes:
    body = f"keiyaku: {text}\n".encode(errors="replace")
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    return Head(f"HTTP/1.1 {status}", headers).encode() + body


def answer(client: Stream, status: str, text: str) -> None:
    client.write(own_response(status, text))
    client.end_writing()
    # To close with a body unread would reset the connection, and the client could lose our answer.
    client.raw.settimeout(LINGER_SECONDS)
    for _ in range(LINGER_READS):
        if not client.read():
            return


def exchange(connection: Connection, server: Stream, head: Head, length: int | None) -> None:
    """Pass on one request and its response, each as it comes.

    What the client sends after the body is dropped, unless the server has agreed to an upgrade.
    So a second request never reaches anybody without being judged.
    """
    client = connection.client
    upgraded = threading.Event()

    def upload() -> None:
        # A server may answer and hang up before it has read the body. Its answer must get through.
        with suppress(ConnectionError):
            server.write(head.encode())
            _copy_body(client, server, length)
        while data := client.read():
            if upgraded.is_set():
                server.write(data)
        server.end_writing()

    def download() -> None:
        while True:
            try:
                response = read_head(server)
                status = status_of(response)
            except (OSError, ValueError) as error:
                client.write(own_response("502 Bad Gateway", f"the server failed: {error}"))
                client.end_writing()
                return
            if status == 101 and head.values("upgrade"):
                upgraded.set()
            elif status >= 200:
                response = response.without(*_FOR_ONE_HOP).with_header("Connection", "close")
            client.write(response.encode())
            if status == 101 or status >= 200:
                break
        copy(server, client)

    connection.both_ways(upload, download)


def _body_length(head: Head) -> int | None:
    lengths = head.values("content-length")
    encodings = head.values("transfer-encoding")
    if encodings:
        if lengths or [each.lower() for each in encodings] != ["chunked"]:
            raise ValueError("the length of its body is ambiguous")
        return None
    if not lengths:
        return 0
    if len(lengths) > 1 or not re.fullmatch("[0-9]{1,18}", lengths[0]):
        raise ValueError("the length of its body is ambiguous")
    return int(lengths[0])


def _copy_body(client: Stream, server: Stream, length: int | None) -> None:
    if length is not None:
        _copy_exactly(client, server, length)
        return
    while True:
        found = _CHUNK_SIZE.fullmatch(client.read_line(LONGEST_HEAD))
        if not found:
            raise ValueError("a chunk's size is malformed")
        size = int(found[1], 16)
        if size == 0:
            break
        server.write(b"%x\r\n" % size)
        _copy_exactly(client, server, size)
        if client.read_exactly(2) != b"\r\n":
            raise ValueError("a chunk is longer than it says")
        server.write(b"\r\n")
    while client.read_line(LONGEST_HEAD).strip():
        pass  # RFC 9112 lets trailers be dropped.
    server.write(b"0\r\n\r\n")


def _copy_exactly(client: Stream, server: Stream, count: int) -> None:
    while count:
        data = client.read(min(count, CHUNK))
        if not data:
            raise ValueError("its body is cut short")
        server.write(data)
        count -= len(data)
