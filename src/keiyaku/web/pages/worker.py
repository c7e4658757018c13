"""One worker: its state, its transcript, and what a person can say to it."""

import functools

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.akuma.views import Status
from keiyaku.api.akuma_operations import AkumaOperations
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.contract.views.status import ContractView
from keiyaku.errors import Refused, Usage
from keiyaku.web import answering, rendering, transcript
from keiyaku.web.timeline import clock
from keiyaku.web.transcript import Place, Stretch


def show(request: Request) -> Response:
    akumas = _akumas(request)
    worker = akumas.status(_id(request))
    stretch = Stretch([], None, transcript.BEGINNING)
    if request.headers.get(rendering.SCRIPT_HEADER) != "live":  # The transcript is no live region.
        stretch = transcript.latest(akumas, worker)
    pending = []
    if worker.pending:
        pending = akumas.history(worker.id, before=1).pending
    return rendering.page(
        request,
        "worker.html",
        worker=worker,
        contract=_contract(akumas.session, worker),
        pending=pending,
        stretch=stretch,
        here=functools.partial(rendering.url, request, rest=worker.id.removeprefix("aku/")),
        clock=clock,
    )


def more(request: Request) -> Response:
    """The lines `before` or `after` a place in the transcript."""
    akumas = _akumas(request)
    worker = akumas.status(_id(request))
    query = request.query_params
    if "before" in query:
        stretch = transcript.before(akumas, worker, Place.parse(query["before"]))
    else:
        stretch = transcript.after(akumas, worker, Place.parse(query.get("after", "")))
    return rendering.page(request, "worker_news.html", worker=worker, stretch=stretch, clock=clock)


def tell(request: Request, form: FormData) -> Response:
    text = rendering.field(form, "text")
    _akumas(request).send(_id(request), text, interrupt="interrupt" in form)
    return _back(request, "It has been told.")


def answer(request: Request, form: FormData) -> Response:
    reply = answering.answer(request, form, rendering.field(form, "contract"))
    return _back(request, f"Answered {reply.id}; {reply.note}.")


def approve(request: Request, form: FormData) -> Response:
    decision = _akumas(request).approve(_id(request), request=_request_number(form))
    return _back(request, f"Approved request {decision.request}.")


def deny(request: Request, form: FormData) -> Response:
    decision = _akumas(request).deny(_id(request), request=_request_number(form))
    return _back(request, f"Denied request {decision.request}.")


def fund(request: Request, form: FormData) -> Response:
    typed = rendering.field(form, "budget")
    try:
        budget = float(typed)
    except ValueError as error:
        raise Usage("usage", f"a budget is a number of dollars, not {typed!r}") from error
    holder = _akumas(request).fund(rendering.field(form, "holder"), budget)
    return _back(request, f"The budget of {holder.id} is now ${budget:g}.")


def stop(request: Request, _: FormData) -> Response:
    akumas = _akumas(request)
    worker = akumas.status(_id(request))  # `kill` would also take a pattern.
    failure = akumas.kill([worker.id]).failure()
    if failure:
        raise failure
    return _back(request, "It has stopped. Its history is kept, and a message wakes it.")


def _akumas(request: Request) -> AkumaOperations:
    return AkumaOperations(rendering.session(request))


def _id(request: Request) -> str:
    return f"aku/{request.path_params['rest']}"


def _back(request: Request, notice: str) -> Response:
    return rendering.done(request, rendering.link(request, _id(request)), notice)


def _request_number(form: FormData) -> int:
    """Without a number, the operation would decide whatever is being asked by now."""
    try:
        return int(rendering.field(form, "request"))
    except ValueError as error:
        raise Usage("usage", "a decision needs the number of its request") from error


def _contract(session: Session, worker: Status) -> ContractView | None:
    if not worker.contract:
        return None
    try:
        return Contracts(session).status(worker.contract)
    except Refused:  # It may be a contract of another repository.
        return None


ROUTES = [
    Route("/aku/{rest:path}", show, name="worker"),
    Route("/transcript/{rest:path}", more, name="transcript"),
    *(
        Route(
            f"/worker/{verb.__name__}/{{rest:path}}",
            rendering.form(verb),
            methods=["POST"],
            name=f"worker-{verb.__name__}",
        )
        for verb in (tell, answer, approve, deny, fund, stop)
    ),
]
