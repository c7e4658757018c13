"""Running checks in a clean checkout of one commit. Judging what came of it is not done here."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks import redirect, setup, slots
from keiyaku.checks.base import Base
from keiyaku.checks.checkout import check_out
from keiyaku.checks.context import CheckContext
from keiyaku.checks.fences import FenceRun, Ready, SharedCheckout
from keiyaku.checks.model import Check
from keiyaku.checks.probes import Probe
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces import tender
from keiyaku.errors import Fault
from keiyaku.evidence.shell.strict import strict
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.untrusted import Untrusted
from keiyaku.sandbox import modes, tools
from keiyaku.sandbox.model import Grant, Needs
from keiyaku.sandbox.site import Site
from keiyaku.system.bounded import Cancelled
from keiyaku.system.progress import silent
from keiyaku.world import World

STRICT_FLAGS = ("-e", "-u", "-o", "pipefail")
PWSH_FLAGS = ("-NoProfile", "-NonInteractive", "-File")


class Execution(Struct, frozen=True):
    exit_code: int | None  # None when its time ran out.
    output: str
    seconds: float
    report: RunnerReport


class Prepared(Struct, frozen=True):
    """A checkout whose setup is done. It is the grant's working directory."""

    grant: Grant
    env: dict[str, str]
    xml: Sequence[str] | None


def execute(
    context: CheckContext,
    check: Check,
    commit: str,
    *,
    hidden_dir: Path | None = None,
    directories: Sequence[Path] = (),
    base: Base | None = None,
) -> Execution:
    """Run one check in a checkout of its own."""
    (done,) = execute_in_order(
        context,
        [FenceRun(check)],
        commit,
        hidden_dir=hidden_dir,
        directories=directories,
        base=base,
    )
    return done


def execute_in_order(
    context: CheckContext,
    fences: Sequence[FenceRun],
    commit: str,
    *,
    hidden_dir: Path | None = None,
    directories: Sequence[Path] = (),
    runs_target: bool = False,
    base: Base | None = None,
) -> list[Execution]:
    """Run them all in one checkout, whatever comes of each. They must be `in_running_order`.

    This waits for a slot first, and is safe to call from many threads. `runs_target` says that no
    worker wrote the commit or the checks.
    """
    path = {**os.environ, **context.tools}.get("PATH", os.defpath)
    shells = [_shell(fence.check.shell, path) for fence in fences]
    checks = [fence.check for fence in fences]
    with prepared(
        context, checks, commit, directories=directories, runs_target=runs_target, base=base
    ) as place:
        grant = place.grant
        checkout = SharedCheckout(grant.workdir, grant.place)
        xml = place.xml
        executions = []
        for number, (fence, shell) in enumerate(zip(fences, shells, strict=True), 1):
            checkout.prepare_for(fence.check, is_last=number == len(fences))
            executions.append(_run_fence(context, fence, shell, grant, place.env, hidden_dir, xml))
            xml = None
        return executions


@contextmanager
def prepared(
    context: CheckContext,
    checks: Sequence[Check],
    commit: str,
    *,
    directories: Sequence[Path] = (),
    runs_target: bool = False,
    base: Base | None = None,
) -> Iterator[Prepared]:
    """Wait for a slot, check the commit out, and run its setup."""
    world = context.world
    env = {**os.environ, **context.tools}
    with (
        slots.slot(
            world.home, context.settings.parallel_checks, context.cancelled, context.progress
        ),
        slots.port(world.home) as port,
        Scratch(world).directory() as scratch,
    ):
        if context.cancelled():
            raise Cancelled
        if not context.is_passing:
            tender.start_if_due(world)
        env["KEIYAKU_PORT"] = str(port)
        # What a check builds is thrown away, so to prepare for the next build is wasted time.
        env.setdefault("CARGO_INCREMENTAL", "0")
        env.pop("KEIYAKU_HIDDEN", None)
        env.pop("KEIYAKU_BASE", None)
        if base:
            env["KEIYAKU_BASE"] = base.commit
        with _checkout(context, checks, commit, directories, base, scratch, env) as ready:
            place = ready.place
            tree = place / "room/tree"
            grant = Grant(
                workdir=tree, writable=[tree], place=place, port=port, runs_target=runs_target
            )
            setup.run_hooks_with(
                world, ready.hooks, grant, context.progress, env, context.cancelled
            )
            yield Prepared(grant, env, ready.xml)


@contextmanager
def _checkout(
    context: CheckContext,
    checks: Sequence[Check],
    commit: str,
    directories: Sequence[Path],
    base: Base | None,
    scratch: Path,
    env: dict[str, str],
) -> Iterator[Ready]:
    """A workspace where that saves time, and otherwise a fresh checkout in `scratch`."""
    world = context.world
    is_for_once = bool(directories) or context.is_passing
    if not base or is_for_once or not tender.is_worth_it(world, context.settings):
        check_out(world, scratch / "room/tree", commit, directories, base)
        yield Ready(scratch, context.settings.worktree.create)
        return
    from keiyaku.checks.workspaces import pool  # A small project should not wait for it to load.

    # Go would take an earlier run's results at this path for its own, though it does not know all
    # that a test reads. It reuses none that had another GODEBUG.
    env["GODEBUG"] = ",".join(filter(None, [env.get("GODEBUG"), f"keiyakurun={scratch.name}"]))
    scripts = [check.script for check in checks if not check.hidden]
    has_secrets = any(check.hidden for check in checks)
    with pool.checkout(context, commit, base, env, scripts, has_secrets=has_secrets) as ready:
        yield ready


def _run_fence(
    context: CheckContext,
    fence: FenceRun,
    shell: Sequence[str],
    grant: Grant,
    env: dict[str, str],
    hidden_dir: Path | None,
    xml: Sequence[str] | None,
) -> Execution:
    world = context.world
    check = fence.check
    tree = grant.workdir
    room = tree.parent
    # Only now comes anything hidden, since setup and public fences run with the network.
    script = _write_script(check, room)
    if check.runs_an_exam:
        _copy_exam(hidden_dir, tree)
        xml = None
    elif check.hidden:
        env = env | {"KEIYAKU_HIDDEN": str(_copy_hidden(hidden_dir, room / "hidden"))}
    # Only a person can take a wall away, so they hear of it before more rounds are spent.
    on_wall = context.progress
    if check.hidden:
        on_wall = silent
    with site_for(world, replace(grant, writable=[room], sealed=check.hidden), env) as site:
        probe = Probe(
            room, tree, lenient=fence.lenient, only=fence.only, only_failures=fence.only_failures
        )
        site.env = dict(probe.variables(site.env, xml))
        argv = [*shell, str(script)]
        done = site.run(argv, check.timeout, context.cancelled, probe.read_output, on_wall)
    return Execution(done.exit_code, done.output, done.seconds, probe.report())


def _write_script(check: Check, room: Path) -> Path:
    script = room / "check"
    if check.shell == "pwsh":
        script = room / "check.ps1"
    script.write_text(f"{strict(check.script, check.shell)}\n", encoding="utf-8")
    return script


def site_for(world: World, grant: Grant, env: dict[str, str]) -> Site:
    """One in which the user's checkouts lead to the tree under test."""
    confined = modes.mode(world) == "confined"
    if confined and modes.working_backend(world).can_remap:
        rules = [*grant.needs.rules, *redirect.rules(world, grant.workdir, env)]
        grant = replace(grant, needs=Needs(rules=rules))
    else:
        env = env | redirect.variables(world, grant.workdir, env)
    if grant.sealed and not confined:
        env = env | tools.cache_variables(grant.place / "cache")
    return Site(world, grant, setup.with_own_tmp(world, grant.place, env))


def _copy_hidden(source: Path | None, destination: Path) -> Path:
    if source:
        shutil.copytree(source, destination, symlinks=True)
    destination.mkdir(exist_ok=True)
    return destination


def _copy_exam(source: Path | None, tree: Path) -> None:
    """Setup has run the delivery's code in this tree, so no link in it is followed."""
    assert source
    for path in filter(Path.is_file, source.rglob("*")):
        name = str(path.relative_to(source))
        Untrusted(tree).write(name, path.read_bytes(), path.stat().st_mode & 0o777)


def _shell(name: str, path: str) -> list[str]:
    found = shutil.which(name, path=path)
    if not found:
        raise Fault("no-shell", f"a check needs {name}, which is not on PATH", f"install {name}")
    program = os.path.abspath(found)
    if name == "sh" and not _has_pipefail(program):
        return [*_shell("bash", path), "-o", "posix"]
    if name == "pwsh":
        return [program, *PWSH_FLAGS]
    return [program, *STRICT_FLAGS]


@cache
def _has_pipefail(sh: str) -> bool:
    """POSIX has had it only since 2024."""
    return subprocess.run([sh, *STRICT_FLAGS, "-c", ":"], capture_output=True).returncode == 0
