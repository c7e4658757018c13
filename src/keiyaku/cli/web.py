"""The verb that serves the pages for a browser."""

import sys

import click

from keiyaku.cli.common import Face, command
from keiyaku.errors import Refused
from keiyaku.system import extras


@command(example="keiyaku web --port 8400 --no-open")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Listen on this port of 127.0.0.1, rather than on any free one.",
)
@click.option("--no-open", is_flag=True, help="Only print the link; open no browser.")
def web(face: Face, port: int, no_open: bool) -> None:
    """Review and steer everything, in a browser."""
    if face.session.mailbox:
        message = "the pages act with a person's rights, so a worker cannot serve them"
        raise Refused("not-allowed", message, "ask the person who called you")
    extras.require("web", "jinja2", "pygments", "python_multipart", "starlette", "uvicorn")
    from keiyaku.web.server import serve

    def announce(link: str) -> None:
        face.emit({"url": link}, link)
        sys.stdout.flush()
        face.progress("Whoever has this link can act as you. Ctrl-C ends the server.")

    serve(face.session, port, announce, open_browser=not no_open)
