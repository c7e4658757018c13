"""The list on the left of the live board."""

from typing import Literal

from msgspec import Struct

from keiyaku.board.model import Board, ConcernKind

Subject = Literal["contract", "worker", "task", "run"]

COLOURS: dict[ConcernKind, str] = {
    "question": "magenta",
    "held": "yellow",
    "paused": "yellow",
    "failed": "red",
    "silent": "yellow",
    "conflicted": "red",
    "overtaken": "yellow",
    "review": "cyan",
}


class BoardRow(Struct, frozen=True):
    id: str | None  # None for a heading, which cannot be chosen.
    text: str
    style: str = ""


def subject_of(id: str) -> Subject:
    if id.startswith("task/"):
        return "task"
    if id.startswith("aku/"):
        return "worker"
    if id.startswith("run/"):
        return "run"
    return "contract"


def rows_of(board: Board) -> list[BoardRow]:
    rows = []

    def add_heading(title: str, total: int) -> None:
        if total:
            rows.append(BoardRow(None, f"{title} ({total})", "bold"))

    for pillar, faults in board.unreadable.items():
        rows.append(BoardRow(None, f"{pillar} could not be read: {faults[0]}", "red"))

    questions = [concern for concern in board.attention if concern.kind == "question"]
    add_heading("Questions", len(questions))
    for concern in questions:
        rows.append(BoardRow(concern.id, f" {concern.id}", COLOURS[concern.kind]))

    add_heading("Needs attention", board.totals["attention"] - len(questions))
    for concern in board.attention[len(questions) :]:  # Questions are the most urgent.
        rows.append(BoardRow(concern.id, f" {concern.kind} {concern.id}", COLOURS[concern.kind]))

    add_heading("Contracts", board.totals["contracts"])
    for contract in board.contracts:
        rows.append(BoardRow(contract.id, f" {contract.id}"))
        for worker in contract.workers:
            rows.append(BoardRow(worker.id, f"   {worker.life} {worker.alias or worker.id}"))

    add_heading("Other workers", board.totals["workers"])
    for worker in board.workers:
        rows.append(BoardRow(worker.id, f" {worker.alias or worker.id}"))

    add_heading("Runs", len(board.runs))
    for run in board.runs:
        rows.append(BoardRow(run.id, f" {run.state} {run.id} {run.summary}"))

    add_heading("Ready tasks", board.totals["ready"])
    for task in board.ready:
        rows.append(BoardRow(task.id, f" P{task.priority} {task.title}"))
    return rows
