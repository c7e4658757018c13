"""The verbs for hosts and for people: install, uninstall, mcp and board."""

import sys

import click

from keiyaku.api.install import Hosts
from keiyaku.api.operation import failure_of
from keiyaku.cli.common import Face, command, table
from keiyaku.errors import Refused
from keiyaku.system import extras
from keiyaku.system.text import one_line
from keiyaku.upkeep.install import HOSTS

hosts_argument = click.argument("hosts", nargs=-1, type=click.Choice(HOSTS))
all_option = click.option("--all", "every", is_flag=True, help="Every host; go on past a failure.")


def _change(face: Face, hosts: tuple[str, ...], *, remove: bool) -> None:
    done = Hosts(face.session).install(hosts, remove=remove)
    did = "removed" if remove else "installed"
    rows = [
        (r.host, one_line(r.error, 400) if r.error else did if r.changed else "nothing to change")
        for r in done.rows
    ]
    face.emit(done, table(rows), failure_of(done))


@command(example="keiyaku install claude")
@hosts_argument
@all_option
def install(face: Face, hosts: tuple[str, ...], every: bool) -> None:
    """Give a host Keiyaku's skills and tools."""
    extras.require("mcp", "mcp")
    _change(face, HOSTS if every else hosts, remove=False)


@command(example="keiyaku uninstall --all")
@hosts_argument
@all_option
def uninstall(face: Face, hosts: tuple[str, ...], every: bool) -> None:
    """Take them out again."""
    _change(face, HOSTS if every else hosts, remove=True)


@command(example="keiyaku -C ~/project mcp")
def mcp(face: Face) -> None:
    """Serve tasks, contracts, workers and the board as MCP tools, over stdio."""
    import asyncio

    extras.require("mcp", "mcp")
    from keiyaku.mcp.server import serve

    asyncio.run(serve(face.session.cwd, face.session.repo if face.repo else None))


@command(example="keiyaku board")
def board(face: Face) -> None:
    """Watch and steer everything, in the terminal."""
    extras.require("board", "textual")
    if not sys.stdout.isatty():
        raise Refused("no-terminal", "the board needs a terminal", "use: keiyaku status")
    from keiyaku.tui.app import BoardApp

    BoardApp(face.session).run()
