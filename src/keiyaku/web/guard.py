"""Who may see the pages: only a browser that has followed the link.

A browser sends a host's cookies to each of its ports, and a worker's own server may be on one. So
the pages lie under a random prefix, the cookie is bound to that prefix, and nothing that is sent
to a stranger names it.
"""

import re
import secrets
import time

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keiyaku.web import rendering
from keiyaku.web.rendering import MOST_BODY_BYTES

CODE_SECONDS = 120
# The port is left open, since an SSH tunnel may change it.
LOOPBACK_HOST = r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    # With "no-referrer", a browser would send our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Keys:
    """The secrets of one server. They are kept in its memory alone."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)
        self.prefix = f"/{secrets.token_hex(12)}"
        # A server on another port could overwrite a cookie whose name it knew.
        self.cookie = f"keiyaku-{secrets.token_hex(8)}"
        self._code = ""
        self._code_ends = 0.0

    def new_code(self) -> str:
        """What stands in for the token once, and not for long."""
        self._code = secrets.token_urlsafe(32)
        self._code_ends = time.monotonic() + CODE_SECONDS
        return self._code

    def spend_code(self, given: str) -> bool:
        if time.monotonic() >= self._code_ends or not _same(given, self._code):
            return False
        self._code_ends = 0.0
        return True


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        responder = self._own_response(Request(scope)) or self._app
        await responder(scope, receive, send_with_headers)

    def _own_response(self, request: Request) -> Response | None:
        """None lets the request through."""
        if not re.fullmatch(LOOPBACK_HOST, request.headers.get("host", "")):
            hint = "Use localhost or 127.0.0.1. From another device, go through an SSH tunnel."
            return rendering.turn_away(403, "Keiyaku does not answer to this name", hint)
        path = request.scope["path"]
        only_reads = request.method in ("GET", "HEAD")
        if only_reads and path.startswith(f"{rendering.STATIC}/"):
            return None
        if request.method == "GET" and path == "/" and self._has_link(request):
            return self._let_in()
        if not _same(request.cookies.get(self._keys.cookie, ""), self._keys.token):
            hint = (
                "Open the link that the server printed in its terminal. Each start makes a new one."
            )
            return rendering.turn_away(403, "This page needs its link", hint)
        if only_reads:
            return None
        return _refusal_of_change(request)

    def _has_link(self, request: Request) -> bool:
        query = request.query_params
        if _same(query.get("token", ""), self._keys.token):
            return True
        return self._keys.spend_code(query.get("code", ""))

    def _let_in(self) -> Response:
        keys = self._keys
        response = RedirectResponse(f"{keys.prefix}/", 303)
        # A strict cookie would be withheld from this redirect if the link was on a web page.
        response.set_cookie(
            keys.cookie, keys.token, path=keys.prefix, httponly=True, samesite="lax"
        )
        return response


def _refusal_of_change(request: Request) -> Response | None:
    headers = request.headers
    if headers.get("origin") != f"http://{headers['host']}":
        hint = "Only Keiyaku's own pages may change anything. Nothing was changed."
        return rendering.turn_away(403, "This request came from another site", hint)
    if "transfer-encoding" in headers:
        return rendering.turn_away(411, "This request does not give its size", "")
    if int(headers.get("content-length", "0")) > MOST_BODY_BYTES:
        hint = f"A form may hold {MOST_BODY_BYTES // 1024 // 1024} MiB. Nothing was changed."
        return rendering.turn_away(413, "This is too much to send", hint)
    return None


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
