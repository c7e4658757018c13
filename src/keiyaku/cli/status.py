"""The verbs that serve more than one kind of thing. The name says which is meant.

Each kind is a pillar of its own, so it is imported only once it is known to be the one in use.
"""

from typing import Any

import click

from keiyaku.api.operation import DEFAULT_ROWS
from keiyaku.cli.common import Face, command
from keiyaku.errors import Usage

limit_option = click.option("--limit", type=click.IntRange(1), help="At most this many rows.")


def _is_worker(face: Face, name: str) -> bool:
    if name.startswith(("aku/", "kei/")):
        return name.startswith("aku/")
    from keiyaku.api.akuma_queries import AkumaQueries
    from keiyaku.api.contracts import Contracts

    in_git = face.session.repo.git_dir is not None
    is_contract = in_git and Contracts(face.session).exists(name)
    is_worker = AkumaQueries(face.session).exists(name)
    if is_worker and is_contract:
        raise Usage("ambiguous", f"{name} names a worker and a contract", "give the whole id")
    # An alias that names nothing is refused as an unknown worker, with the hints for workers.
    return is_worker or (name.startswith("@") and not is_contract)


@command(example="keiyaku status\nkeiyaku status kei/parse-durations")
@click.argument("name", metavar="[KEI|AKU|RUN]", required=False)
@click.option("--watch", is_flag=True, help="Keep the board current.")
def status(face: Face, name: str | None, watch: bool) -> None:
    """Show the board, or the state of one contract, worker or run."""
    if not name:
        from keiyaku.cli.board import show_board

        show_board(face, watch)
    elif watch:
        raise Usage("usage", "--watch is for the whole board")
    elif name.startswith("run/"):
        from keiyaku.cli.run_views import show_status as show_run

        show_run(face, name)
    elif _is_worker(face, name):
        from keiyaku.cli.akuma_views import show_status

        show_status(face, name)
    else:
        from keiyaku.cli.contract_views import show_status as show_contract

        show_contract(face, name)


@command(example='keiyaku ls kei/\nkeiyaku ls "aku/claude/*"')
@click.argument("pattern", metavar="[kei/|aku/|task/|run/]", required=False)
@limit_option
def ls(face: Face, pattern: str | None, limit: int | None) -> None:
    """List contracts, workers and archetypes, tasks or runs."""
    if pattern is None:
        raise click.exceptions.NoArgsIsHelpError(click.get_current_context())
    limit = limit or DEFAULT_ROWS
    if pattern == "aku":
        pattern = "aku/"
    if pattern.startswith("aku/"):
        from keiyaku.cli.akuma_views import show_list

        show_list(face, pattern, limit)
    elif pattern in ("kei", "kei/", "kei/*"):
        from keiyaku.cli.contract_views import show_list as show_contracts

        show_contracts(face, limit)
    elif pattern in ("task", "task/", "task/*"):
        from keiyaku.cli.tasks import ls as list_tasks

        click.get_current_context().invoke(list_tasks, which="all", world=True, limit=limit)
    elif pattern in ("run", "run/", "run/*"):
        from keiyaku.cli.run_views import show_list as show_runs

        show_runs(face, limit)
    else:
        raise Usage("usage", f"cannot list {pattern!r}", "list kei/, aku/, task/ or run/")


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

        show_history(face, name, limit=limit, **of_worker)
    elif any(value is not None and value is not False for value in of_worker.values()):
        raise Usage("usage", "--last, --id, --before and --since are for a worker's history")
    else:
        from keiyaku.cli.contract_views import show_history as show_journal

        show_journal(face, name, limit or DEFAULT_ROWS)
