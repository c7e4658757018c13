"""The verbs with which a person gives consent. They are not operations, so no agent has them."""

import click

from keiyaku.cli.common import Face, command, table
from keiyaku.consent import allowances
from keiyaku.consent.allowances import Allowances
from keiyaku.errors import Refused, Usage
from keiyaku.world import World


@command(example="keiyaku allow --port 5432 --variable DATABASE_URL")
@click.option("--port", "ports", type=int, multiple=True, metavar="N", help="A local service.")
@click.option("--host", "hosts", multiple=True, metavar="H", help="A host, at any address.")
@click.option("--read", "readable", multiple=True, metavar="PATH", help="A path to read.")
@click.option("--write", "writable", multiple=True, metavar="PATH", help="A path to write.")
@click.option("--variable", "variables", multiple=True, metavar="NAME", help="A secret variable.")
@click.option("--revoke", is_flag=True, help="Take back what the other options name.")
def allow(
    face: Face,
    ports: tuple[int, ...],
    hosts: tuple[str, ...],
    readable: tuple[str, ...],
    writable: tuple[str, ...],
    variables: tuple[str, ...],
    revoke: bool,
) -> None:
    """Open something to this project's sandboxes. With no option, list what is open."""
    world = _persons_world(face, "allow")
    typed = Allowances(
        ports=ports, hosts=hosts, readable=readable, writable=writable, variables=variables
    )
    named = allowances.as_typed(typed, face.session.cwd)
    if named == Allowances():
        if revoke:
            raise Usage("usage", "name what to take back", "`keiyaku allow` lists what is open")
        now = allowances.read(world)
    elif revoke:
        now = allowances.revoke(world, named)
    else:
        now = allowances.add(world, named)

    lines = [f"  {line}" for line in table(now.as_options())]
    if lines:
        face.emit(now, [f"sandboxes that start in {world.root} are allowed:", *lines])
    else:
        face.emit(now, f"`keiyaku allow` has opened nothing in {world.root}")


def _persons_world(face: Face, verb: str) -> World:
    if face.session.mailbox:
        message = f"a worker cannot run `keiyaku {verb}`: only a person can"
        raise Refused("not-allowed", message, "say in your answer what you need, and why")
    return face.session.repo
