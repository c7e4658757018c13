"""The verb that takes trials and checks from a server."""

import click

from keiyaku import settings
from keiyaku.cli.common import Face, command
from keiyaku.errors import Refused
from keiyaku.system import extras


@command(example="keiyaku runner -j 4")
@click.option("-j", "--jobs", type=click.IntRange(1), default=2, help="Pieces of work at once.")
def runner(face: Face, jobs: int) -> None:
    """Take trials and checks from the Temporal server that the settings name."""
    server = settings.temporal(face.session.world)
    if not server:
        hint = 'add "temporal" to your settings.json'
        raise Refused("no-server", "the settings name no Temporal server", hint)
    extras.require("temporal", "temporalio")
    # `--help` imports this module, and must work without temporalio.
    import asyncio

    from keiyaku.campaign import one_trial
    from keiyaku.checks import remote
    from keiyaku.executor.temporal import serve

    asyncio.run(serve(server, {"trial": one_trial.work, "check": remote.work}, jobs, face.progress))
