"""Listening on loopback for as long as the command runs."""

import errno
import os
import socket
import sys
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import uvicorn

from keiyaku.api.operation import Session
from keiyaku.errors import Refused
from keiyaku.system.threads import in_background
from keiyaku.web import app
from keiyaku.web.guard import Keys
from keiyaku.web.live import Feed

ADDRESS = "127.0.0.1"
GRACE_SECONDS = 2  # For requests that are under way at Ctrl-C.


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
    )
    server = uvicorn.Server(config)
    with _listen(port) as listener, ExitStack() as stack, suppress(KeyboardInterrupt):
        origin = f"http://{ADDRESS}:{listener.getsockname()[1]}"
        feed.start()
        announce(f"{origin}/?token={keys.token}")
        if open_browser and _has_browser():
            link = f"{origin}/?code={keys.new_code()}"
            page = stack.enter_context(_page_leading_to(link, session.world.home))
            in_background(lambda: webbrowser.open(page.as_uri()))
        _run_until_interrupted(server, listener, feed)


@contextmanager
def _page_leading_to(link: str, home: Path) -> Iterator[Path]:
    """Under Landlock a worker can read the browser's arguments, but no sandbox shows this file."""
    home.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=home, prefix="web-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">')
        file.flush()
        yield Path(file.name).resolve()


def _run_until_interrupted(server: uvicorn.Server, listener: socket.socket, feed: Feed) -> None:
    """Left to itself, uvicorn would wait for every stream of events and every slow operation."""
    running = in_background(lambda: server.run([listener]))
    try:
        running.result()
    except KeyboardInterrupt:
        feed.close()
        server.should_exit = True
        wait([running], GRACE_SECONDS)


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
