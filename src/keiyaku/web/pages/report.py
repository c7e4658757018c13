"""The report of a period, and taking one of its landings back."""

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.api.contract_results import headline
from keiyaku.api.contracts import Contracts
from keiyaku.api.report import Reports
from keiyaku.errors import Usage
from keiyaku.system.units import parse_duration
from keiyaku.web import rendering, timeline

PERIODS = {"1h": "Hour", "12h": "12 hours", "24h": "Day", "7d": "Week", "30d": "30 days"}
USUAL_PERIOD = "12h"


def show(request: Request) -> Response:
    period = request.query_params.get("since", USUAL_PERIOD)
    try:
        seconds = parse_duration(period)
    except ValueError as error:
        raise Usage("usage", str(error)) from error
    report = Reports(rendering.session(request)).report(since=seconds)
    costs = [each for each in report.timeline if each.cost_usd is not None or each.unpriced]
    return rendering.page(
        request,
        "report.html",
        report=report,
        period=period,
        periods=PERIODS,
        chart=timeline.chart(report),
        costs=sorted(costs, key=lambda course: course.cost_usd or 0, reverse=True),
        reverted={course.id for course in report.timeline if course.reverted_at},
        clock=timeline.clock,
    )


def confirm(request: Request) -> Response:
    contracts = Contracts(rendering.session(request))
    landing = contracts.revert(request.path_params["slug"], dry_run=True)
    return rendering.page(request, "revert.html", landing=landing)


def revert(request: Request, form: FormData) -> Response:
    """It does not wait for the checks. The report is live, and shows how they end."""
    contracts = Contracts(rendering.session(request))
    reason = rendering.field(form, "reason")
    undoing = contracts.revert(request.path_params["slug"], reason=reason, wait=0)
    notice = f"{undoing.id} takes it back. The report shows how that ends."
    if undoing.commit:
        notice = f"{headline(undoing)}."
    return rendering.done(request, rendering.url(request, "report"), notice)


ROUTES = [
    Route("/report", show, name="report"),
    Route("/revert/{slug}", confirm, name="revert"),
    Route("/revert/{slug}", rendering.form(revert), methods=["POST"]),
]
