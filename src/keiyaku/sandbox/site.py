"""Where a process runs: in the sandbox if there is one, and otherwise as typed.

Workers, checks, setup commands and jobs all start through a `Site`.
"""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from keiyaku import sandbox
from keiyaku.errors import Fault
from keiyaku.git.run import outside_git
from keiyaku.sandbox.policy import Confinement, Grant
from keiyaku.system.bounded import Finished, run_bounded
from keiyaku.system.secrets import Secrets
from keiyaku.world import World

# Bubblewrap's own failure is exit 1, like a command's. This line tells them apart.
_STARTED = "keiyaku: started\n"
_ANNOUNCE = ("/bin/sh", "-c", f'echo {_STARTED.strip()}; exec "$@"', "keiyaku")


class Site:
    def __init__(
        self, world: World, grant: Grant, env: Mapping[str, str], confined: bool | None = None
    ) -> None:
        """`confined` is for a worker or a job, where that was decided when it was made."""
        if confined is None:
            confined = sandbox.mode(world) == "confined"
        self._workdir = grant.workdir
        self._sandbox = None
        if confined:
            self._sandbox = Confinement(world, grant, outside_git(env))
            self.env = self._sandbox.env
        else:
            self.env = {**outside_git(env), **grant.env}

    def wrap(self, argv: Sequence[str], mentions: str = "") -> list[str]:
        """The command that runs `argv` here. Whoever starts it must give it `env`."""
        if self._sandbox:
            return self._sandbox.wrap(argv, mentions=mentions)
        return list(argv)

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        cancelled: Callable[[], bool],
        on_output: Callable[[bytes], None] = lambda _: None,
        mentions: str = "",
    ) -> Finished:
        if self._sandbox:
            argv = self.wrap([*_ANNOUNCE, *argv], mentions)
        done = run_bounded(argv, self._workdir, self.env, timeout, cancelled, on_output)
        if self._sandbox and _STARTED not in done.output and done.exit_code is not None:
            raise Fault("no-sandbox", "the sandbox would not start", done.output.strip())
        output = done.output.replace(_STARTED, "", 1)
        return replace(done, output=Secrets(os.environ).redact(output))
