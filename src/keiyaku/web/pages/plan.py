"""The plan: the tasks as a graph, under the runs that work them off."""

import sys
from urllib.parse import urlencode

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.api.runs import StoredRuns
from keiyaku.api.tasks import Tasks
from keiyaku.web import rendering
from keiyaku.web.task_graph import choice, layout, picture


def plan(request: Request) -> Response:
    session = rendering.session(request)
    wanted = choice.Filter(
        *[request.query_params.get(name, "") for name in choice.Filter.__struct_fields__]
    )
    listed = Tasks(session).ls("all", world=True, limit=sys.maxsize)
    everything = {row.id: row for row in listed.rows}
    chosen = choice.choose(everything, wanted)
    runs = StoredRuns(session).ls().rows

    def narrowed(**changes: str) -> str:
        query = {name: value for name, value in (asdict(wanted) | changes).items() if value}
        return f"{rendering.url(request, 'plan')}?{urlencode(query)}".removesuffix("?")

    return rendering.page(
        request,
        "plan/plan.html",
        listed=listed,
        wanted=wanted,
        chosen=chosen,
        picture=picture.draw(chosen.rows, everything),
        namespaces=choice.namespaces(everything),
        runs=[run for run in runs if run.is_alive] or runs[:1],
        narrowed=narrowed,
        standings=choice.STANDINGS,
        box_size=(layout.WIDTH, layout.HEIGHT),
    )


ROUTES = [Route("/plan", plan, name="plan")]
