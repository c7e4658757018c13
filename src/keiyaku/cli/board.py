"""The board and the stream of events."""

import sys
from collections.abc import Sequence

import click
import msgspec

from keiyaku.api.board import Boards
from keiyaku.api.operation import failure_of
from keiyaku.board.model import Board, Lane
from keiyaku.cli.common import Face, command, print_json, table
from keiyaku.system.text import one_line

# With their headings, and two lines for each concern, these come to under 60 lines.
CONCERNS, LANES, WORKERS, TASKS, FAULTS = 8, 12, 4, 8, 2
REDRAW_SECONDS = 30  # Silence is news too, and rings no bell.
GATE_MARKS = {"satisfied": "ok", "unsatisfied": "no", "stale": "stale", "missing": "-"}


def show_board(face: Face, watch: bool) -> None:
    if watch:
        return _watch(face)
    board = Boards(face.session).status()
    return face.emit(board, render(board), failure_of(board))


def _watch(face: Face) -> None:
    from keiyaku.api.events import Events

    cursor, shown = "0.0.0", None
    while True:
        board = Boards(face.session).status()
        if board != shown:
            print("\x1b[H\x1b[2J" if sys.stdout.isatty() and not face.json else "", end="")
            face.emit(shown := board, [*render(board), ""])
            sys.stdout.flush()
        news = Events(face.session).read(cursor, wait=REDRAW_SECONDS, limit=100_000).rows
        cursor = news[-1].cursor if news else cursor


def render(board: Board) -> list[str]:
    def section(title: str, key: str, pillar: str, lines: Sequence[str], shown: int) -> list[str]:
        total, faults = board.totals[key], board.unreadable.get(pillar, [])
        rest = [f"({total - shown} more)"] if total > shown else []
        rest += [f"could not be read: {one_line(fault, 300)}" for fault in faults[:FAULTS]]
        if len(faults) > FAULTS:
            rest.append(f"({len(faults) - FAULTS} more unreadable)")
        heading = f"{title}: {total or ('?' if faults else 'none')}"
        return [heading, *(f"  {line}" for line in (*lines, *rest))]

    concerns = []
    for concern in board.attention[:CONCERNS]:
        concerns.append(f"{concern.kind}  {concern.id}  {one_line(concern.what, 200)}")
        concerns.append(f"  {one_line(concern.next, 300)}")
    lanes = table([_lane(lane) for lane in board.contracts[:LANES]])
    workers = table([(w.id, w.alias or "") for w in board.workers[:WORKERS]])
    tasks = table(
        [
            (t.id, f"P{t.priority}", one_line(t.title, 70) + _holds_up(t.holds_up))
            for t in board.ready[:TASKS]
        ]
    )
    return [
        *section("needs attention", "attention", "", concerns, CONCERNS),
        *(f"a cycle of waits: {one_line(' -> '.join(way), 400)}" for way in board.cycles[:2]),
        *section("open contracts", "contracts", "contracts", lanes, LANES),
        *section("other running workers", "workers", "workers", workers, WORKERS),
        *section("ready tasks", "ready", "tasks", tasks, TASKS),
        *(f"without a contract: {one_line(line)}" for line in board.bypasses),
    ]


def _lane(lane: Lane) -> tuple[str, str, str]:
    gates = " ".join(f"{name}:{GATE_MARKS[status]}" for name, status in lane.gates.items())
    latest = sorted(lane.workers, key=lambda worker: (worker.life != "running", -worker.active_at))
    workers = "".join(f"; {worker.id} {worker.life}" for worker in latest[:2])
    return lane.id, gates, one_line(lane.situation, 80) + workers + _holds_up(lane.holds_up)


def _holds_up(count: int) -> str:
    return f" (holds up {count})" if count else ""


@command(example="keiyaku events --follow --cursor 12.4.0")
@click.option("--follow", is_flag=True, help="Go on as changes come.")
@click.option("--cursor", "--since", default="0.0.0", metavar="C", help="Begin after this event.")
def events(face: Face, follow: bool, cursor: str) -> None:
    """Print every change of tasks, contracts and workers, as JSON lines."""
    from keiyaku.api.events import Events

    while (rows := Events(face.session).read(cursor, wait=None if follow else 0).rows) or follow:
        for event in rows:
            print_json(msgspec.to_builtins(event))
            cursor = event.cursor
        sys.stdout.flush()
