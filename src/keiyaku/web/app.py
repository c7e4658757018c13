"""The application: every page under the secret prefix, behind the guard."""

import pkgutil
from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from keiyaku.api.operation import Session
from keiyaku.errors import KeiyakuError
from keiyaku.web import pages, rendering
from keiyaku.web.guard import Guard, Keys
from keiyaku.web.live import Feed


def build(session: Session, keys: Keys, feed: Feed) -> ASGIApp:
    routes: list[BaseRoute] = [Route("/events", feed.stream, name="events")]
    for found in pkgutil.iter_modules(pages.__path__):
        module = import_module(f"{pages.__name__}.{found.name}")
        routes += getattr(module, "ROUTES", [])
    files = StaticFiles(packages=[("keiyaku.web", "static")])
    app = Starlette(
        routes=[
            # These hold no secret, and the page that turns a stranger away needs them too.
            Mount(rendering.STATIC, files, name="static"),
            Mount(keys.prefix, routes=routes),
        ],
        exception_handlers={
            HTTPException: rendering.failure,
            KeiyakuError: rendering.failure,
            Exception: rendering.failure,
        },
    )
    app.state.session = session
    app.state.feed = feed
    app.state.prefix = keys.prefix
    app.state.notice_cookie = f"{keys.cookie}-notice"

    async def marked(scope: Scope, receive: Receive, send: Send) -> None:
        # It is taken before a page reads anything, so that no later change can be missed.
        scope["seen"] = feed.version
        await app(scope, receive, send)

    return Guard(marked, keys)
