"""The inbox: what needs the person, and then what goes on without them."""

from msgspec import Struct
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keiyaku.api.board import Boards
from keiyaku.board.model import Board, ConcernKind, WorkerLine
from keiyaku.web import answering, rendering

MOST_ROWS = 200  # Of each section.
MOST_TASKS = 8
TONES: dict[ConcernKind, str] = {
    "question": "accent",
    "paused": "warn",
    "failed": "bad",
    "silent": "warn",
    "conflicted": "bad",
    "overtaken": "warn",
    "held": "warn",
    "review": "good",
}


class Spending(Struct, frozen=True):
    """What the workers of open contracts, and the others that are running, have cost."""

    usd: float | None
    is_estimated: bool
    unpriced: int
    is_partial: bool  # The board has more workers than it lists.


def inbox(request: Request) -> Response:
    # To look at each of 10,000 task files would take longer than all the rest.
    rescan = not request.app.state.feed.is_reading
    board = Boards(rendering.session(request)).status(limit=MOST_ROWS, rescan=rescan)
    return rendering.page(request, "inbox.html", **values_of(board))


def values_of(board: Board) -> dict[str, object]:
    workers = [worker for line in board.contracts for worker in line.workers] + board.workers
    in_need = {concern.id for concern in board.attention}
    return {
        "board": board,
        "tones": TONES,
        "titles": {line.id: line.title for line in board.contracts},
        "under_way": [line for line in board.contracts if line.id not in in_need],
        "running": [worker for worker in workers if worker.life == "running"],
        "ready": board.ready[:MOST_TASKS],
        "spending": _spending(board, workers),
    }


def _spending(board: Board, workers: list[WorkerLine]) -> Spending:
    costs = [worker.cost_usd for worker in workers if worker.cost_usd is not None]
    usd = None
    if costs:
        usd = sum(costs)
    listed = len(board.contracts) + len(board.workers)
    return Spending(
        usd=usd,
        is_estimated=any(worker.cost_estimated for worker in workers),
        unpriced=len(workers) - len(costs),
        is_partial=listed < board.totals["contracts"] + board.totals["workers"],
    )


def answer(request: Request, form: FormData) -> Response:
    reply = answering.answer(request, form, rendering.field(form, "contract"))
    notice = f"Answered {reply.id}: {reply.note}"
    if reply.goes_on:
        notice = f"Answered {reply.id}. The work goes on."
    return rendering.done(request, rendering.url(request, "inbox"), notice)


ROUTES = [
    Route("/", inbox, name="inbox"),
    Route("/answer", rendering.form(answer), methods=["POST"], name="inbox_answer"),
]
