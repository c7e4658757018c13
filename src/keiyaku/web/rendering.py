"""What every page uses: templates, links, forms, and the way that an error is shown."""

import functools
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from keiyaku.api.operation import Session
from keiyaku.errors import Fault, KeiyakuError, Usage
from keiyaku.system.crashes import as_ours
from keiyaku.system.text import counted, one_line, visible
from keiyaku.system.units import format_cost, format_duration, format_time

STATIC = "/static"
# Our scripts say with this header why they ask: "form" or "live".
SCRIPT_HEADER = "keiyaku-script"
MOST_BODY_BYTES = 4 * 1024 * 1024
MOST_FIELDS = 10_000
LONGEST_NOTICE = 600  # At four bytes to a character, it still fits in a cookie.


def _as_text(value: object) -> object:
    """Spell out escape codes and marks of direction, which could make text read as other text."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return visible(value.replace("\r\n", "\n"))


def static(name: str) -> str:
    return f"{STATIC}/{name}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("keiyaku.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals["static"] = static
TEMPLATES.filters.update(
    cost=format_cost,
    counted=counted,
    duration=format_duration,
    one_line=one_line,
    time=format_time,
)


def session(request: Request) -> Session:
    """Each request has its own, since a session gathers the effects of its operations."""
    shared: Session = request.app.state.session
    return Session(shared.world, cwd=shared.cwd, repo=shared.repo)


def url(request: Request, name: str, /, **parameters: str) -> str:
    """The path of a named route."""
    quoted = {key: quote(value, errors="replace") for key, value in parameters.items()}
    return str(request.app.url_path_for(name, **quoted))


def link(request: Request, id: str) -> str:
    """The path of the page that shows a contract, a worker, a task or a run."""
    kind, _, rest = id.partition("/")
    if kind == "kei":
        return url(request, "review", slug=rest)
    if kind == "aku":
        return url(request, "worker", rest=rest)
    if kind == "task":
        return url(request, "task", rest=rest)
    if kind == "run":
        return url(request, "run", rest=rest)
    return url(request, "plan")


def page(request: Request, template: str, /, **values: Any) -> Response:
    """Templates also get `request`, `url(name, ...)`, `link(id)` and `static(name)`."""
    state = request.app.state
    notice = ""
    if request.headers.get(SCRIPT_HEADER) != "live":
        notice = _notice(request)
    shell = {
        "notice": notice,
        "seen": request.scope["seen"],
        "world": state.session.world.root.name,
    }
    shared = {
        "request": request,
        "shell": shell,
        "url": functools.partial(url, request),
        "link": functools.partial(link, request),
    }
    response = HTMLResponse(TEMPLATES.get_template(template).render(shared | values))
    if notice:
        response.delete_cookie(state.notice_cookie, path=state.prefix)
    return response


def done(request: Request, url: str, notice: str = "") -> Response:
    """After a POST: go to `url`, and show the notice there once."""
    response: Response = RedirectResponse(url, 303)
    if request.headers.get(SCRIPT_HEADER) == "form":
        response = JSONResponse({"location": url})
    if notice:
        state = request.app.state
        text = one_line(notice, LONGEST_NOTICE).encode(errors="replace")
        value = urlsafe_b64encode(text).decode()
        response.set_cookie(state.notice_cookie, value, path=state.prefix, httponly=True)
    return response


def _notice(request: Request) -> str:
    value = request.cookies.get(request.app.state.notice_cookie, "")
    try:
        return urlsafe_b64decode(value).decode()
    except ValueError:
        return ""


def form(
    handler: Callable[[Request, FormData], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """Make a route's endpoint of `handler(request, form)`, which runs in a thread."""

    async def endpoint(request: Request) -> Response:
        sent = await request.form(
            max_files=0, max_fields=MOST_FIELDS, max_part_size=MOST_BODY_BYTES
        )
        # A browser sends every line break as CRLF.
        fields = [(name, str(value).replace("\r\n", "\n")) for name, value in sent.multi_items()]
        request.state.typed = [value for _, value in fields if value.strip()]
        return await run_in_threadpool(handler, request, FormData([*fields]))

    endpoint.__name__ = handler.__name__
    return endpoint


def field(form: FormData, name: str) -> str:
    """The text of a field, which is empty if the field was not sent."""
    return str(form.get(name, ""))


def failure(request: Request, raised: Exception) -> Response:
    """Any exception, as a page or as the answer to a form that our script has sent."""
    if isinstance(raised, HTTPException):
        status = raised.status_code
        error = KeiyakuError("http", raised.detail)
        if status == 404:
            error = KeiyakuError("http", "There is no such page", "Its address may be mistyped.")
    else:
        error = as_ours(raised)
        status = _status_of(request, error)
    if request.headers.get(SCRIPT_HEADER) == "form":
        said = {"message": visible(error.message), "hint": visible(error.hint)}
        return JSONResponse({"error": said})
    if not request.scope["path"].startswith(request.app.state.prefix):
        return turn_away(status, error.message, error.hint)
    typed = getattr(request.state, "typed", [])
    response = page(request, "error.html", message=error.message, hint=error.hint, typed=typed)
    response.status_code = status
    return response


def _status_of(request: Request, error: KeiyakuError) -> int:
    if isinstance(error, Fault):
        return 500
    if isinstance(error, Usage):
        return 400
    if request.method == "POST":
        return 409
    return 404


def turn_away(status: int, message: str, hint: str) -> Response:
    """A page for a stranger. It names neither the prefix nor the World."""
    template = TEMPLATES.get_template("error.html")
    return HTMLResponse(template.render(shell=None, message=message, hint=hint, typed=[]), status)
