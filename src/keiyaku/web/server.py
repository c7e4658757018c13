"""Listening on loopback for as long as the command runs."""

import errno
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import uvicorn

from keiyaku.api.operation import Session
from keiyaku.errors import Refused
from keiyaku.web import app
from keiyaku.web.guard import Keys
from keiyaku.web.live import Feed

ADDRESS = "127.0.0.1"
GRACE_SECONDS = 2  # For requests that are under way at Ctrl-C.


class _Server(uvicorn.Server):
    """Uvicorn waits for every response to end, and a stream of events never would."""

    feed: Feed

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.feed.close()
        super().handle_exit(sig, frame)


def serve(
    session: Session, port: int, announce: Callable[[str], None], *, open_browser: bool
) -> None:
    """Serve until Ctrl-C. The link is given to `announce`, and to nothing else."""
    keys = Keys()
    feed = Feed(session)
    config = uvicorn.Config(
        app.build(session, keys, feed),
        # A log of requests would hold the token.
        access_log=False,
        log_config=None,
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    server.feed = feed
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        origin = f"http://{ADDRESS}:{listener.getsockname()[1]}"
        feed.start()
        announce(f"{origin}/?token={keys.token}")
        if open_browser and _has_browser():
            # Any process can read the browser's arguments, so they never hold the token.
            link = f"{origin}/?code={keys.new_code()}"
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        server.run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        hint = "give another --port, or none to take any free one"
        if error.errno == errno.EADDRINUSE:
            raise Refused("port-busy", f"port {port} is already in use", hint) from error
        if error.errno == errno.EACCES:
            raise Refused("port-denied", f"you may not listen on port {port}", hint) from error
        raise


def _has_browser() -> bool:
    """Without a desktop, Python would start a text browser in this terminal."""
    if sys.platform == "darwin":
        return True
    return any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
