"""The board and the stream of events."""

import sys
from collections.abc import Sequence

import click
import msgspec

from keiyaku.api.board import Boards
from keiyaku.api.operation import failure_of
from keiyaku.board.model import Board, Concern, ContractLine, FlakyLine, TaskLine, WorkerLine
from keiyaku.cli.common import Face, command, print_json, table
from keiyaku.system.text import first_few, one_line
from keiyaku.system.units import format_cost, format_time

# With their headings, and two lines for each concern, these come to under 60 lines.
MOST_CONCERNS = 8
MOST_CONTRACTS = 12
MOST_WORKERS = 4
MOST_TASKS = 8
MOST_FAULTS = 2
MOST_CYCLES = 2
MOST_FLAKY = 5
MOST_RUNS = 3

REDRAW_SECONDS = 30  # A worker that falls silent belongs on the board, but causes no event.
CLEAR_SCREEN = "\x1b[H\x1b[2J"
FIRST_CURSOR = "0.0.0"
GATE_MARKS = {"satisfied": "ok", "unsatisfied": "no", "stale": "stale", "missing": "-"}


def show_board(face: Face, watch: bool) -> None:
    if watch:
        _watch(face)
    else:
        board = Boards(face.session).status()
        face.emit(board, render(board), failure_of(board))


def _watch(face: Face) -> None:
    cursor = FIRST_CURSOR
    shown = None
    while True:
        board = Boards(face.session).status()
        if board != shown:
            if sys.stdout.isatty() and not face.json:
                print(CLEAR_SCREEN, end="")
            face.emit(board, [*render(board), ""])
            sys.stdout.flush()
            shown = board
        cursor = _wait_for_change(face, cursor)


def _wait_for_change(face: Face, cursor: str) -> str:
    """Returns the newest cursor. It reads a page at a time, since the history may be long."""
    # The stream loads the code of contracts, workers and tasks, which one `status` may not need.
    from keiyaku.api.events import Events
    from keiyaku.board.events import PAGE

    stream = Events(face.session)
    page = stream.read(cursor, wait=REDRAW_SECONDS).rows
    while page:
        cursor = page[-1].cursor
        if len(page) < PAGE:
            break
        page = stream.read(cursor).rows
    return cursor


def render(board: Board) -> list[str]:
    questions = [concern for concern in board.attention if concern.kind == "question"]
    others = [concern for concern in board.attention if concern.kind != "question"]
    concerns = []
    for concern in others[:MOST_CONCERNS]:
        concerns.append(f"{concern.kind}  {concern.id}  {one_line(concern.what, 200)}")
        concerns.append(f"  {one_line(concern.next, 300)}")
    contracts = table([_contract_row(line) for line in board.contracts[:MOST_CONTRACTS]])
    workers = table([_worker_row(worker) for worker in board.workers[:MOST_WORKERS]])
    tasks = table([_task_row(task) for task in board.ready[:MOST_TASKS]])

    totals = board.totals
    faults = board.unreadable
    lines = _questions(questions)
    rest = totals["attention"] - len(questions)
    if rest or not questions:
        lines += _section("needs attention", concerns, rest, MOST_CONCERNS)
    for cycle in board.cycles[:MOST_CYCLES]:
        lines.append(f"a cycle of waits: {one_line(' -> '.join(cycle), 400)}")
    lines += _section(
        "open contracts",
        contracts,
        totals["contracts"],
        MOST_CONTRACTS,
        faults.get("contracts", ()),
    )
    lines += _section(
        "other running workers", workers, totals["workers"], MOST_WORKERS, faults.get("workers", ())
    )
    lines += _section("ready tasks", tasks, totals["ready"], MOST_TASKS, faults.get("tasks", ()))
    for run in board.runs[:MOST_RUNS]:
        lines.append(one_line(f"{run.id} {run.state}, {run.subject}: {run.summary}", 200))
    if len(board.runs) > MOST_RUNS:
        lines[-1] += f" ({len(board.runs) - MOST_RUNS} more runs)"
    for fault in faults.get("runs", ()):
        lines.append(f"runs could not be read: {one_line(fault, 300)}")
    if board.flaky:
        named = [_flaky_test(line) for line in board.flaky]
        lines.append(f"flaky tests: {first_few(named, MOST_FLAKY)}")
    for bypass in board.bypasses:
        lines.append(f"without a contract: {one_line(bypass)}")
    lines += [f"note: {note}" for note in board.ignored_settings]
    return lines


def _questions(questions: Sequence[Concern]) -> list[str]:
    """A question is shown whole, since nobody can answer half of one."""
    if not questions:
        return []
    rows = []
    for question in questions[:MOST_CONCERNS]:
        rows.append(f"{question.id}{_holds_up(question.holds_up)}")
        rows += [f"  | {line}" for line in question.what.splitlines()]
        rows.append(f"  {question.next}")
    return _section("questions", rows, len(questions), MOST_CONCERNS)


def _flaky_test(line: FlakyLine) -> str:
    day = format_time(line.last_at).partition("T")[0]
    return f"{one_line(line.test)} (failed {line.flakes} of {line.runs} runs, last on {day})"


def _section(
    title: str, rows: Sequence[str], total: int, most_shown: int, faults: Sequence[str] = ()
) -> list[str]:
    if total:
        heading = f"{title}: {total}"
    elif faults:
        heading = f"{title}: ?"
    else:
        heading = f"{title}: none"

    body = list(rows)
    if total > most_shown:
        body.append(f"({total - most_shown} more)")
    for fault in faults[:MOST_FAULTS]:
        body.append(f"could not be read: {one_line(fault, 300)}")
    if len(faults) > MOST_FAULTS:
        body.append(f"({len(faults) - MOST_FAULTS} more unreadable)")
    return [heading] + [f"  {line}" for line in body]


def _contract_row(line: ContractLine) -> list[str]:
    gates = " ".join(f"{name}:{GATE_MARKS[status]}" for name, status in line.gates.items())
    running_then_latest = sorted(
        line.workers, key=lambda worker: (worker.life != "running", -worker.active_at)
    )
    remark = one_line(line.situation, 200)  # A pull request's address comes before its trouble.
    for worker in running_then_latest[:2]:
        remark += f"; {worker.id} {worker.life}"
    costs = [worker.cost_usd for worker in line.workers if worker.cost_usd is not None]
    if costs:
        is_estimated = any(worker.cost_estimated for worker in line.workers)
        remark += f"; {format_cost(sum(costs), is_estimated)}"
    return [line.id, gates, remark + _holds_up(line.holds_up)]


def _worker_row(worker: WorkerLine) -> list[str]:
    return [worker.id, worker.alias or "", format_cost(worker.cost_usd, worker.cost_estimated)]


def _task_row(task: TaskLine) -> list[str]:
    return [task.id, f"P{task.priority}", one_line(task.title, 70) + _holds_up(task.holds_up)]


def _holds_up(count: int) -> str:
    if not count:
        return ""
    return f" (holds up {count})"


@command(example="keiyaku events --follow --cursor 12.4.0")
@click.option("--follow", is_flag=True, help="Go on as changes come.")
@click.option(
    "--cursor", "--since", default=FIRST_CURSOR, metavar="C", help="Begin after this event."
)
def events(face: Face, follow: bool, cursor: str) -> None:
    """Print every change of tasks, contracts, workers and runs, as JSON lines."""
    from keiyaku.api.events import Events

    stream = Events(face.session)
    wait = None if follow else 0
    while True:
        page = stream.read(cursor, wait=wait).rows
        if not page and not follow:
            return
        for event in page:
            print_json(msgspec.to_builtins(event))
            cursor = event.cursor
        sys.stdout.flush()
