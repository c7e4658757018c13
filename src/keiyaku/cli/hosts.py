"""The verbs for hosts and for people: install, uninstall, mcp and board."""

import sys

import click

from keiyaku.api.install import Hosts, Installed
from keiyaku.api.operation import failure_of
from keiyaku.cli.common import Face, command, table
from keiyaku.errors import Refused
from keiyaku.system import extras
from keiyaku.system.text import one_line
from keiyaku.upkeep.install import HOSTS

hosts_argument = click.argument("hosts", nargs=-1, type=click.Choice(HOSTS))
all_option = click.option("--all", "every", is_flag=True, help="Every host; go on past a failure.")


def _install_or_remove(face: Face, hosts: tuple[str, ...], *, every: bool, remove: bool) -> None:
    if every:
        hosts = HOSTS
    result = Hosts(face.session).install(hosts, remove=remove)
    rows = [(row.host, _what_happened(row, remove=remove)) for row in result.rows]
    face.emit(result, table(rows), failure_of(result))


def _what_happened(row: Installed, *, remove: bool) -> str:
    if row.error:
        return one_line(row.error, 400)
    if not row.changed:
        return "nothing to change"
    if remove:
        return "removed"
    return "installed"


@command(example="keiyaku install claude")
@hosts_argument
@all_option
def install(face: Face, hosts: tuple[str, ...], every: bool) -> None:
    """Give a host Keiyaku's skills and tools."""
    extras.require("mcp", "mcp")
    _install_or_remove(face, hosts, every=every, remove=False)


@command(example="keiyaku uninstall --all")
@hosts_argument
@all_option
def uninstall(face: Face, hosts: tuple[str, ...], every: bool) -> None:
    """Take Keiyaku's skills and tools out of a host."""
    _install_or_remove(face, hosts, every=every, remove=True)


@command(example="keiyaku -C ~/project mcp")
def mcp(face: Face) -> None:
    """Serve tasks, contracts, workers and the board as MCP tools, over stdio."""
    import asyncio

    extras.require("mcp", "mcp")
    from keiyaku.mcp.server import serve

    repo = None
    if face.repo:
        repo = face.session.repo
    asyncio.run(serve(face.session.cwd, repo))


@command(example="keiyaku board")
def board(face: Face) -> None:
    """Watch and steer everything, in the terminal."""
    extras.require("board", "textual")
    if not sys.stdout.isatty():
        raise Refused("no-terminal", "the board needs a terminal", "use: keiyaku status")
    from keiyaku.tui.app import BoardApp

    BoardApp(face.session).run()
