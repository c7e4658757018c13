"""Where checks and setup commands run: in the sandbox if there is one, else as typed."""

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
    def __init__(self, world: World, grant: Grant, env: Mapping[str, str]) -> None:
        self._workdir = grant.workdir
        self._sandbox = None
        if sandbox.mode(world) == "confined":
            self._sandbox = Confinement(world, grant, outside_git(env))
            self.env = self._sandbox.env
        else:
            (grant.place / "tmp").mkdir(exist_ok=True)
            self.env = {**outside_git(env), "TMPDIR": str(grant.place / "tmp"), **grant.env}

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        cancelled: Callable[[], bool],
        hear: Callable[[bytes], None] = lambda _: None,
        mentions: str = "",
    ) -> Finished:
        if self._sandbox:
            argv = self._sandbox.wrap([*_ANNOUNCE, *argv], mentions=mentions)
        done = run_bounded(argv, self._workdir, self.env, timeout, cancelled, hear)
        if self._sandbox and _STARTED not in done.output and done.exit_code is not None:
            raise Fault("no-sandbox", "the sandbox would not start", done.output.strip())
        return replace(
            done, output=Secrets(os.environ).redact(done.output.replace(_STARTED, "", 1))
        )
