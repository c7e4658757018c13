"""The verbs with which a person gives consent. They are not operations, so no agent has them."""

import click

from keiyaku import settings
from keiyaku.akuma.create import agent_files, archetypes
from keiyaku.api.operation import Listing
from keiyaku.cli.common import Face, command, table
from keiyaku.consent import allowances
from keiyaku.consent import trust as project_trust
from keiyaku.consent.allowances import Allowances
from keiyaku.consent.trust import TrustRequest, inert, inert_name
from keiyaku.errors import Refused, Usage
from keiyaku.world import World


@command(example="keiyaku trust")
@click.option("--revoke", is_flag=True, help="Take back all trust in this project's files.")
def trust(face: Face, revoke: bool) -> None:
    """Accept what this project's settings and archetypes ask for, as they now stand."""
    world = persons_world(face, "trust")
    if revoke:
        revoked = project_trust.revoke(world)
        face.emit({"revoked": revoked}, f"nothing in {world.root} is trusted now")
        return
    requests = [
        *settings.requests(world),
        *archetypes.requests(world),
        *agent_files.requests(world),
    ]
    project_trust.accept(world, requests)
    lines = _accepted(world, requests)
    face.emit(Listing(requests, len(requests)), lines)


def _accepted(world: World, requests: list[TrustRequest]) -> list[str]:
    if not requests:
        return [f"the files in {world.project} ask for nothing that needs trust"]
    lines = [f"trusted in {world.root}, for just the values shown:"]
    file = None
    for request in requests:
        if request.file != file:
            file = request.file
            lines.append(f"  {inert_name(file)}")
        lines.append(f"    {inert_name(request.name)}: {inert(request.value)}")
    return [*lines, "to take this back: keiyaku trust --revoke"]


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
    world = persons_world(face, "allow")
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


def persons_world(face: Face, verb: str) -> World:
    if face.session.mailbox:
        message = f"a worker cannot run `keiyaku {verb}`: only a person can"
        raise Refused("not-allowed", message, "say in your answer what you need, and why")
    return face.session.repo
