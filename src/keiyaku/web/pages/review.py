"""A contract's page: why its change can be trusted, the change itself, and the verdict."""

from collections import defaultdict
from urllib.parse import unquote

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.board import Boards
from keiyaku.api.contract_results import headline
from keiyaku.api.contracts import Contracts
from keiyaku.contract.record.entries import Comment
from keiyaku.contract.views.diff import Diff
from keiyaku.contract.views.status import situation
from keiyaku.errors import KeiyakuError, Usage
from keiyaku.evidence.concerns.model import WHAT_IT_DOES, Concern
from keiyaku.web import answering, rendering, terms
from keiyaku.web.diff import layout, paint
from keiyaku.web.diff.parse import parse

WAIT_SECONDS = 1  # Enough to tell of most landings. The queue goes on without us.
HISTORY_ROWS = 30

Marks = dict[str, dict[int, list[Concern | Comment]]]


def review(request: Request) -> Response:
    session = rendering.session(request)
    contracts = Contracts(session)
    view = contracts.show(_id(request))
    # A live update never replaces the lines, so it does not read them.
    is_live = request.headers.get(rendering.SCRIPT_HEADER) == "live"
    change = None
    trouble = None
    try:
        change = contracts.diff(view.id, stat=is_live, since_review=_since_review(request))
    except KeiyakuError as error:
        trouble = error
    files = []
    document = view.document or ""
    marks: Marks = {}
    if change and not is_live:
        files = layout.lay_out(parse(change.diff, change.files), only=_only(request))
        document = change.terms
        marks = _marks(change)
    return rendering.page(
        request,
        "review.html",
        view=view,
        slug=view.id.removeprefix("kei/"),
        situation=situation(view),
        change=change,
        trouble=trouble,
        files=files,
        marks=marks,
        terms=terms.parts_of(document),
        workers=Akumas(session).ls(view.id).rows,
        history=contracts.history(view.id, limit=HISTORY_ROWS),
        what_it_does=WHAT_IT_DOES,
        name_of=paint.name_of,
        unplaced=layout.unplaced,
        only=_only(request),
    )


def colours(request: Request) -> Response:
    """Each file's lines in colour. The page uses them only if they are of the change it shows."""
    contracts = Contracts(rendering.session(request))
    change = contracts.diff(_id(request), since_review=_since_review(request))
    files = parse(change.diff, change.files)
    shown = layout.lay_out(files, only=_only(request), colours=layout.MOST_LINES)
    lines = [[line.html for line in layout.lines_of(each)] for each in shown]
    return JSONResponse({"change": change.digest, "files": lines})


def verdict(request: Request, form: FormData) -> Response:
    choice = rendering.field(form, "verdict")
    if choice not in ("accept", "object"):
        raise Usage("usage", "a verdict is to accept or to object")
    tests = []
    if choice == "accept":
        tests = [unquote(str(name)) for name in form.getlist("test")]
    view = Contracts(rendering.session(request)).review(
        _id(request),
        satisfied=choice == "accept",
        summary=rendering.field(form, "summary").strip(),
        accept_tests=tests,
        change=rendering.field(form, "change"),
        terms=rendering.field(form, "terms"),
        comments=_comments(form),
        wait=WAIT_SECONDS,
    )
    if choice == "object":
        return rendering.done(request, _after(request, view.id), f"You objected to {view.id}.")
    notice = f"You accepted it. {headline(view)}"
    if view.setback:
        return rendering.done(request, rendering.link(request, view.id), notice)
    return rendering.done(request, _after(request, view.id), notice)


def answer(request: Request, form: FormData) -> Response:
    reply = answering.answer(request, form, _id(request))
    notice = f"You answered, and {reply.note}"
    return rendering.done(request, rendering.link(request, reply.id), notice)


def next_review(request: Request) -> Response:
    return RedirectResponse(_after(request, _id(request)), 303)


def _after(request: Request, id: str) -> str:
    """The page of the review that follows this one on the board, or else the inbox."""
    session = rendering.session(request)
    contracts = Contracts(session)
    attention = Boards(session).status().attention
    waiting = [need.id for need in attention if _awaits_verdict(contracts, need.id, need.kind)]
    if id in waiting:
        place = waiting.index(id)
        waiting = waiting[place + 1 :] + waiting[:place]
    if waiting:
        return rendering.link(request, waiting[0])
    return rendering.url(request, "inbox")


def _awaits_verdict(contracts: Contracts, id: str, kind: str) -> bool:
    """The board lists test changes that nobody has accepted as a failure."""
    if kind == "failed" and id.startswith("kei/"):
        setback = contracts.status(id).setback
        return setback is not None and setback.cause == "tests-changed"
    return kind == "review"


def _marks(change: Diff) -> Marks:
    """Concerns and comments by file and line. Those about another change would be misplaced."""
    found: list[Concern | Comment] = []
    if change.delivered:
        found += change.contract.concerns
    if change.last_review and change.last_review.change == change.digest:
        found += change.last_review.comments
    marks: Marks = defaultdict(lambda: defaultdict(list))
    for mark in found:
        marks[mark.path][mark.line].append(mark)
    return marks


def _comments(form: FormData) -> list[Comment]:
    columns = [map(str, form.getlist(name)) for name in ("path", "line", "comment")]
    try:
        rows = list(zip(*columns, strict=True))
        return [Comment(unquote(path), int(line), text) for path, line, text in rows]
    except ValueError as error:
        raise Usage("usage", "a comment has a path, a line and a text") from error


def _id(request: Request) -> str:
    return f"kei/{request.path_params['slug']}"


def _since_review(request: Request) -> bool:
    return request.query_params.get("since") == "review"


def _only(request: Request) -> int | None:
    try:
        return int(request.query_params.get("file", ""))
    except ValueError:
        return None


ROUTES = [
    Route("/kei/{slug}", review, name="review"),
    Route("/kei/{slug}/colours", colours, name="review_colours"),
    Route("/kei/{slug}/next", next_review, name="review_next"),
    Route("/kei/{slug}/verdict", rendering.form(verdict), methods=["POST"], name="review_verdict"),
    Route("/kei/{slug}/answer", rendering.form(answer), methods=["POST"], name="review_answer"),
]
