"""Running one check in a clean checkout of one commit. Judging what came of it is not done here."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from keiyaku import sandbox, settings
from keiyaku.checks import redirect, setup, slots
from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.checks.probes import Probe
from keiyaku.checks.scratch import Scratch
from keiyaku.errors import Fault
from keiyaku.evidence.shell.strict import strict
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.checkout import throwaway
from keiyaku.sandbox import caches
from keiyaku.sandbox.mounts import Mount
from keiyaku.sandbox.policy import Grant
from keiyaku.sandbox.site import Site
from keiyaku.system.bounded import Cancelled
from keiyaku.world import World

STRICT_FLAGS = ("-e", "-u", "-o", "pipefail")
PWSH_FLAGS = ("-NoProfile", "-NonInteractive", "-File")


class Execution(Struct, frozen=True):
    exit_code: int | None  # None when its time ran out.
    output: str
    seconds: float
    report: RunnerReport


def execute(
    context: CheckContext,
    check: Check,
    commit: str,
    *,
    hidden_dir: Path | None = None,
    lenient: bool = False,
    directories: Sequence[Path] = (),
) -> Execution:
    """Waits for a slot first. Safe to call from many threads."""
    world = context.world
    env = {**os.environ, **context.tools}
    shell = _shell(check.shell, env.get("PATH", os.defpath))
    with (
        slots.slot(world.home, context.settings.parallel_checks, context.cancelled),
        slots.port(world.home) as port,
        Scratch(world).directory() as place,
    ):
        if context.cancelled():
            raise Cancelled
        room, tree = place / "room", place / "room/tree"
        env["KEIYAKU_PORT"] = str(port)
        env.pop("KEIYAKU_HIDDEN", None)
        throwaway(world.require_git(), tree, commit)
        for directory in directories:
            if not os.path.lexists(tree / directory):
                (tree / directory).mkdir(parents=True)
        setup.copy_included(world, tree)
        hooks = context.settings.worktree.create
        setup.run_hooks_at(world, hooks, tree, place, context.progress, env, context.cancelled)

        # Only now comes anything hidden: setup runs the delivery's code, and writes a shared cache.
        script = room / ("check.ps1" if check.shell == "pwsh" else "check")
        script.write_text(f"{strict(check.script, check.shell)}\n", encoding="utf-8")
        if check.hidden:
            env["KEIYAKU_HIDDEN"] = str(_copy_hidden(hidden_dir, room / "hidden"))
        site = _site(world, place, tree, env, check.hidden)
        probe = Probe(room, tree, lenient=lenient)
        site.env = dict(probe.variables(site.env))
        argv = [*shell, str(script)]
        done = site.run(argv, check.timeout, context.cancelled, probe.read_output, check.script)
        return Execution(done.exit_code, done.output, done.seconds, probe.report())


def _site(world: World, place: Path, tree: Path, env: dict[str, str], hidden: bool) -> Site:
    mounts: list[Mount] = []
    cache = place / "cache" if hidden else world.caches / "checks"
    if sandbox.mode(world) == "confined":
        mounts += redirect.mounts(world, tree, env)
        if hidden:
            opened = settings.openings(world).writable
            mounts += [Mount("protect", Path(path).expanduser().resolve()) for path in opened]
    else:
        env = env | redirect.variables(world, tree, env)
        env = caches.variables(cache, env) if hidden else env
    grant = Grant(workdir=tree, writable=[tree.parent], place=place, cache=cache, mounts=mounts)
    return Site(world, grant, {**env, "TMPDIR": str(place / "tmp")})


def _copy_hidden(source: Path | None, destination: Path) -> Path:
    if source:
        shutil.copytree(source, destination, symlinks=True)
    destination.mkdir(exist_ok=True)
    return destination


def _shell(name: str, path: str) -> list[str]:
    if not (found := shutil.which(name, path=path)):
        raise Fault("no-shell", f"a check needs {name}, which is not on PATH", f"install {name}")
    program = os.path.abspath(found)
    if name == "sh" and not _has_pipefail(program):
        return [*_shell("bash", path), "-o", "posix"]
    return [program, *(PWSH_FLAGS if name == "pwsh" else STRICT_FLAGS)]


@cache
def _has_pipefail(sh: str) -> bool:
    """POSIX has had it only since 2024."""
    return subprocess.run([sh, *STRICT_FLAGS, "-c", ":"], capture_output=True).returncode == 0
