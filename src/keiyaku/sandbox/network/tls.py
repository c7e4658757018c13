"""Speaking TLS over a stream. `ssl` is slow to load, so this is imported only when it is needed."""

import os
import ssl
import threading
from collections.abc import Mapping

from keiyaku.sandbox.network.streams import CHUNK, Stream

# How users tell OpenSSL, Node, Python, curl and Codex of their company's authority.
CA_FILE_VARIABLES = """
    SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE CODEX_CA_CERTIFICATE
""".split()


def context_for(user_env: Mapping[str, str]) -> ssl.SSLContext:
    """A relative path is ignored, since it could name a file that a worker has written."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    for name in CA_FILE_VARIABLES:
        path = user_env.get(name, "")
        if os.path.isabs(path) and os.path.exists(path):
            try:
                context.load_verify_locations(cafile=path)
            except OSError as error:
                raise OSError(f"cannot load ${name}, which is {path}: {error}") from error
    for path in user_env.get("SSL_CERT_DIR", "").split(os.pathsep):
        if os.path.isabs(path):
            context.load_verify_locations(capath=path)
    return context


class TlsStream(Stream):
    """An `SSLSocket` cannot be shared by two threads, or run inside a proxy's own TLS. This can."""

    def __init__(self, inner: Stream, context: ssl.SSLContext, host: str) -> None:
        super().__init__(inner.raw)
        self._inner = inner
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._lock = threading.Lock()
        self._shake_hands()

    def write(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
            encrypted = self._outgoing.read()
        self._inner.write(encrypted)

    def _receive(self) -> bytes:
        while True:
            try:
                with self._lock:
                    return self._tls.read(CHUNK)
            except ssl.SSLWantReadError:
                if not self._feed():
                    return b""
            except ssl.SSLZeroReturnError:
                return b""

    def _shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self._inner.write(self._outgoing.read())
                if not self._feed():
                    raise ConnectionError("it hung up during the TLS handshake") from None
            else:
                self._inner.write(self._outgoing.read())
                return

    def _feed(self) -> bool:
        encrypted = self._inner.read()
        with self._lock:
            self._incoming.write(encrypted)
        return bool(encrypted)
