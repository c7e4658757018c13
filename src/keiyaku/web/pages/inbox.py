"""The inbox: what needs the person, and then what goes on without them."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.web import rendering


def inbox(request: Request) -> Response:
    return rendering.page(request, "base.html")


ROUTES = [Route("/", inbox, name="inbox")]
