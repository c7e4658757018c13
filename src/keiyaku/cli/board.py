"""The board, and the stream of events."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from keiyaku.api.board import Boards
from keiyaku.api.operation import DEFAULT_ROWS
from keiyaku.cli.face import Face, command, table
from keiyaku.flow.board import Attention, Board, BypassRow, ContractRow, Section, TaskRow, WorkerRow
from keiyaku.system.text import one_line, printable, some

CLEAR_SCREEN = "\x1b[H\x1b[2J"


def show_board(face: Face, limit: int | None, watch: bool) -> None:
    boards, rows = Boards(face.session), limit or DEFAULT_ROWS
    if not watch:
        board = boards.read(limit=rows)
        return face.emit(board, render(board, limit))
    shown: object = None
    with _until_unread():
        for board in boards.watch(limit=rows):
            lines = list(render(board, limit))
            if shown != (shown := board if face.json else lines):
                if not face.json:
                    print(CLEAR_SCREEN if sys.stdout.isatty() else "\n", end="")
                face.emit(board, lines)
                sys.stdout.flush()
    return None


def render(board: Board, limit: int | None = None) -> Iterator[str]:
    """Without a `limit`, under 60 lines however much there is."""

    def section(
        title: str, of: Section[Any], most: int, draw: Callable[[list[Any]], Iterable[str]]
    ) -> Iterator[str]:
        rows = of.rows[: limit or most]
        if of.error:
            yield f"{title}: could not be read: {one_line(of.error, 300)}"
            return
        left_out = f"; {of.total - len(rows)} not shown, raise --limit" * (of.total > len(rows))
        yield f"{title} ({of.total}{left_out})" if rows else f"{title}: none"
        yield from (f"  {printable(line)}" for line in draw(rows))

    yield from section("needs attention", board.attention, 10, _attention)
    yield from section("contracts", board.contracts, 14, _contracts)
    yield from section("workers", board.workers, 6, _workers)
    yield from section("ready tasks", board.tasks, 8, _tasks)
    if counts := board.task_counts:
        yield "all tasks: " + ", ".join(f"{count} {state}" for state, count in counts.items())
    if board.bypasses.rows or (board.bypasses.error and not board.contracts.error):
        yield from section("commits without a contract", board.bypasses, 3, _bypasses)


def _attention(rows: list[Attention]) -> Iterator[str]:
    for row in rows:
        subject = "" if row.kind == "cycle" else f" {row.id}"
        yield f"{row.kind}{subject}: {one_line(row.why, 800)}{_holds_up(row.holds_up)}"
        if row.next:
            yield f"  next: {row.next}"


def _contracts(rows: list[ContractRow]) -> list[str]:
    def facts(row: ContractRow) -> str:
        gates = ", ".join(f"{name} {status}" for name, status in row.gates.items()) or "no gates"
        after = f"after {some(row.waits_for, 3)}" * (row.state == "open" and bool(row.waits_for))
        workers = some([f"{worker.id} {worker.life}" for worker in row.workers], 2)
        return " | ".join(
            filter(None, [one_line(row.situation, 200), gates, after, row.task, workers])
        )

    return table([(row.id, facts(row) + _holds_up(row.holds_up)) for row in rows])


def _workers(rows: list[WorkerRow]) -> list[str]:
    return table([(row.id, row.life, row.alias or "", row.contract or "") for row in rows])


def _tasks(rows: list[TaskRow]) -> list[str]:
    return table(
        [
            (row.id, f"P{row.priority}", one_line(row.title) + _holds_up(row.holds_up))
            for row in rows
        ]
    )


def _bypasses(rows: list[BypassRow]) -> list[str]:
    return [f"on {row.target}: {row.commit[:7]} {one_line(row.subject)}" for row in rows]


def _holds_up(count: int) -> str:
    return f" (holds up {count})" if count else ""


@command(example="keiyaku events\nkeiyaku events --follow --cursor now")
@click.option("--follow", is_flag=True, help="Go on, printing each change as it happens.")
@click.option("--cursor", metavar="C", help="Begin after the event with this cursor, or `now`.")
def events(face: Face, follow: bool, cursor: str | None) -> None:
    """Print every change of contracts, workers and tasks, as JSON lines."""
    stream = Boards(face.session).stream(cursor, follow=follow)
    if face.json and not follow:
        rows = list(stream)
        return face.emit({"rows": rows, "total": len(rows)}, "")
    with _until_unread():
        for event in stream:
            print(json.dumps(msgspec.to_builtins(event)).replace("\x7f", "\\u007f"), flush=True)
    return None


@contextmanager
def _until_unread() -> Iterator[None]:
    """A reader that has had enough, such as `head`, is no fault."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
