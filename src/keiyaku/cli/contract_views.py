"""Showing contracts: what `status`, `history` and `ls` print for them."""

from keiyaku.api.contracts import Contracts
from keiyaku.cli.common import Face, table
from keiyaku.cli.receipts import receipt
from keiyaku.contract.views.status import situation
from keiyaku.system.text import one_line
from keiyaku.system.units import format_cost


def show_status(face: Face, name: str) -> None:
    view = Contracts(face.session).status(name)
    face.emit(view, receipt(view))


def show_list(face: Face, limit: int) -> None:
    found = Contracts(face.session).list(limit=limit)
    rows = [[view.id, one_line(situation(view))] for view in found.rows]
    if any(view.cost_usd is not None for view in found.rows):
        for row, view in zip(rows, found.rows, strict=True):
            row.insert(1, format_cost(view.cost_usd, view.cost_estimated))
    face.emit(found, table(rows, found.total) or ["no contracts"])


def show_history(face: Face, name: str | None, limit: int) -> None:
    found = Contracts(face.session).history(name, limit=limit)
    rows = []
    for event in found.rows:
        to_the_second = event.at[:19].replace("T", " ")
        summary = event.summary
        if event.by:
            summary += f" [{event.by}]"
        rows.append((to_the_second, event.kind, summary))
    outputs = [f"\n{event.output}" for event in found.rows if event.output]
    face.emit(found, [*table(rows, found.total), *outputs])
