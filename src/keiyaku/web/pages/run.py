"""Starting a run, following it and stopping it."""

import math
from collections.abc import Callable
from typing import TypeVar

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.board import Boards
from keiyaku.api.tasks import Tasks
from keiyaku.api.upkeep import Upkeep
from keiyaku.errors import Usage
from keiyaku.run.operations import Runs
from keiyaku.run.options import ARCHETYPE
from keiyaku.web import rendering
from keiyaku.web.rendering import field

MOST_CONTRACTS = 500

Number = TypeVar("Number", int, float)


def start_form(request: Request) -> Response:
    session = rendering.session(request)
    settings = {row.name: row.value for row in Upkeep(session).settings().rows}
    return rendering.page(
        request,
        "plan/run_form.html",
        ready=Tasks(session).ready(limit=1).total,
        namespace=Tasks(session).namespace(),
        contracts=Boards(session).status(limit=MOST_CONTRACTS).contracts,
        chosen=request.query_params.get("contract", ""),
        archetypes=Akumas(session).archetypes().rows,
        settings=settings,
        usual_worker=settings["run.worker"] or ARCHETYPE,
    )


def start(request: Request, form: FormData) -> Response:
    """What is left empty is left out, so the operation takes the same defaults as ever."""
    session = rendering.session(request)
    notes: list[str] = []
    session.progress = notes.append
    contracts = field(form, "contract").split()
    started = Runs(session).run(
        ready=not contracts,
        contracts=contracts,
        checks=field(form, "check").strip().splitlines(),
        worker=field(form, "worker").strip() or None,
        reviewer=field(form, "reviewer") or None,
        jobs=_number(form, "jobs", int, "a whole number"),
        budget=_number(form, "budget", float, "a number of dollars"),
        gates=field(form, "gates").replace(",", " ").split() or None,
        watch="watch" in form,
        detach=True,
    )
    notice = "; ".join([f"Started {started.run}", *notes])
    return rendering.done(request, rendering.link(request, str(started.run)), notice)


def show(request: Request) -> Response:
    runs = Runs(rendering.session(request))
    run = runs.status(request.path_params["rest"])
    return rendering.page(request, "plan/run.html", run=run, log=runs.log(run.id))


def stop(request: Request, form: FormData) -> Response:
    stopped = Runs(rendering.session(request)).stop(request.path_params["rest"], now="now" in form)
    failure = stopped.failure()
    if failure:
        raise failure
    (run,) = stopped.rows
    notice = f"{run.id} has ended. All work is kept."
    if run.is_alive:
        notice = f"{run.id} finishes what is under way, and starts nothing new."
    return rendering.done(request, rendering.link(request, run.id), notice)


def _number(form: FormData, name: str, parse: Callable[[str], Number], what: str) -> Number | None:
    typed = field(form, name).strip()
    if not typed:
        return None
    refusal = Usage("usage", f"{name} must be {what} above 0, not {typed}")
    try:
        number = parse(typed)
    except ValueError as error:
        raise refusal from error
    if not 0 < number < math.inf:
        raise refusal
    return number


ROUTES = [
    Route("/plan/run", start_form, name="start_run"),
    Route("/plan/run", rendering.form(start), methods=["POST"]),
    Route("/run/{rest:path}", show, name="run"),
    Route("/run/{rest:path}", rendering.form(stop), methods=["POST"]),
]
