"""The verbs that serve more than one kind of thing. The name says which is meant."""

from typing import Any

import click

from keiyaku.api.operation import DEFAULT_ROWS
from keiyaku.cli.common import Face, command, table
from keiyaku.errors import Usage
from keiyaku.system.text import one_line

limit_option = click.option("--limit", type=click.IntRange(1), help="At most this many rows.")


def _is_worker(face: Face, name: str) -> bool:
    if name.startswith(("aku/", "kei/")):
        return name.startswith("aku/")
    from keiyaku.api.akuma_handles import Akumas
    from keiyaku.api.contracts import Contracts

    contract = face.session.repo.git_dir is not None and Contracts(face.session).exists(name)
    if Akumas(face.session).exists(name):
        if contract:
            raise Usage("ambiguous", f"{name} names a worker and a contract", "give the whole id")
        return True
    return name.startswith("@") and not contract


@command(example="keiyaku status\nkeiyaku status kei/parse-durations")
@click.argument("name", metavar="[KEI|AKU]", required=False)
@click.option("--watch", is_flag=True, help="Keep the board current.")
def status(face: Face, name: str | None, watch: bool) -> None:
    """Show the board, or the state of one contract or worker."""
    if not name:
        from keiyaku.cli.board import show_board

        return show_board(face, watch)
    if watch:
        raise Usage("usage", "--watch is for the whole board")
    if _is_worker(face, name):
        from keiyaku.cli.akuma_views import show_status

        return show_status(face, name)
    from keiyaku.api.contracts import Contracts
    from keiyaku.cli.receipts import receipt

    view = Contracts(face.session).status(name)
    return face.emit(view, receipt(view))


@command(example='keiyaku ls kei/\nkeiyaku ls "aku/claude/*"')
@click.argument("pattern", metavar="kei/|aku/")
@limit_option
def ls(face: Face, pattern: str, limit: int | None) -> None:
    """List contracts or workers."""
    kind = pattern.partition("/")[0]
    if kind == "aku":
        from keiyaku.cli.akuma_views import show_list

        return show_list(face, "aku/" if pattern == kind else pattern, limit)
    if pattern not in ("kei", "kei/", "kei/*"):
        raise Usage("usage", f"cannot list {pattern!r}", "list kei/ or aku/")
    from keiyaku.api.contracts import Contracts
    from keiyaku.contract.views.status import situation

    found = Contracts(face.session).list(limit=limit or DEFAULT_ROWS)
    rows = [(view.id, one_line(situation(view))) for view in found.rows]
    return face.emit(found, table(rows, found.total) or ["no contracts"])


@command(example="keiyaku history kei/parse-durations\nkeiyaku history @scout --last")
@click.argument("name", metavar="[KEI|AKU]", required=False)
@click.option("--last", is_flag=True, help="A worker's last turn, in full.")
@click.option("--id", "turn", metavar="turn/N", help="One turn of a worker, in full.")
@click.option("--before", type=int, metavar="N", help="A worker's turns before turn N.")
@click.option("--since", type=int, metavar="N", help="A worker's turns after turn N.")
@limit_option
def history(face: Face, name: str | None, limit: int | None, **of_worker: Any) -> None:
    """Show a contract's journal, or a worker's turns."""
    if name and _is_worker(face, name):
        from keiyaku.cli.akuma_views import show_history

        return show_history(face, name, limit=limit, **of_worker)
    if any(value is not None and value is not False for value in of_worker.values()):
        raise Usage("usage", "--last, --id, --before and --since are for a worker's history")
    from keiyaku.api.contracts import Contracts

    found = Contracts(face.session).history(name, limit=limit or DEFAULT_ROWS)
    rows = [
        (
            event.at[:19].replace("T", " "),
            event.kind,
            event.summary + (event.by and f" [{event.by}]"),
        )
        for event in found.rows
    ]
    outputs = [f"\n{event.output}" for event in found.rows if event.output]
    return face.emit(found, [*table(rows, found.total), *outputs])
