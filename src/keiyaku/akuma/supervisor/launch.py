"""The one place where an agent's program starts."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from keiyaku import sandbox, settings
from keiyaku.akuma.model.records import Worker
from keiyaku.akuma.model.variables import MAILBOX_VARIABLE
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Footprint, Stream
from keiyaku.akuma.supervisor import mailbox, relocate
from keiyaku.akuma.supervisor.environment import RUN_MARK
from keiyaku.sandbox import credentials
from keiyaku.sandbox.mounts import Mount
from keiyaku.sandbox.policy import Grant
from keiyaku.sandbox.site import Site
from keiyaku.system.locks import is_held
from keiyaku.system.processes import kept
from keiyaku.system.secrets import Secrets, names_a_model_key
from keiyaku.world import World


class Launch:
    """The `Launcher` that a supervisor hands to its provider."""

    def __init__(
        self, world: World, worker: Worker, run: str, scratch: Path, place: Path | None = None
    ) -> None:
        """A job of the worker's has a `place` of its own, since both may run at once."""
        birth, archetype = worker.birth, worker.birth.archetype
        relocate.require_own_directories(world, birth)
        self.scratch = scratch
        self.state = sandbox.state_of(world, worker.id)
        for directory in (scratch, self.state):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._workdir = birth.workdir
        self._confined = birth.mode == "confined"

        footprint = registry.find(archetype.provider).footprint(
            archetype, os.environ | archetype.env
        )
        allowed = (*footprint.variables, *filter(None, [archetype.api_key_env]))
        own = archetype.env | {
            "PWD": birth.workdir,
            "KEIYAKU_AKUMA": worker.id,
            "KEIYAKU_HOME": str(world.home),
            MAILBOX_VARIABLE: str(mailbox.directory(world, worker.id)),
            RUN_MARK: run,
        }
        self.keys = Secrets(os.environ | own, archetype.api_key_env)
        grant = Grant(
            workdir=Path(birth.workdir),
            writable=_writable(world, worker),
            place=place or sandbox.place_of(world, worker.id),
            cache=world.caches / "workers",
            variables=allowed,
            env=own,
        )
        env = dict(os.environ)
        if self._confined:
            grant = replace(grant, mounts=list(self._mounts(world, worker, footprint)))
        else:
            allowed += settings.openings(world).variables
            env = credentials.without(names_a_model_key, env, allowed)
        self._site = Site(world, grant, env, self._confined)
        self.env: Mapping[str, str] = self._site.env

    def own(self, private: Path) -> Path:
        if not self._confined:
            return private
        # By its last two names, which tell ~/.config/x from ~/.local/share/x under any home.
        parent = private.parent.name if private.parent.name in (".config", "share", "state") else ""
        return self.state / "private" / f"{parent}-{private.name}"

    def _mounts(self, world: World, worker: Worker, footprint: Footprint) -> Iterator[Mount]:
        box = mailbox.directory(world, worker.id)
        box.mkdir(exist_ok=True)
        yield from (Mount("write", path) for path in (box, self.state))
        yield Mount("link", world.state / mailbox.LINK, box)
        yield Mount("show", self.scratch)
        if footprint.private:  # Or the worker could swap the next start's mounts for links.
            yield Mount("mask", self.state / "private")
        for private in footprint.private:
            for directory in (private, self.own(private)):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield Mount("replace-writable", private.resolve(), self.own(private))

        def seen_at(path: Path) -> Path:
            """A link in a directory that is replaced is not there to be followed."""
            above = next((p for p in footprint.private if p in path.parents), None)
            return above.resolve() / path.relative_to(above) if above else path.resolve()

        yield from (Mount("replace", seen_at(path), path) for path in footprint.readonly)
        yield from (Mount("replace-writable", seen_at(path), path) for path in footprint.shared)
        # A contract's worktree is judged by its diff, and git must be free to update it.
        if not Path(self._workdir).is_relative_to(world.worktrees):
            for path in (Path(self._workdir, name) for name in footprint.in_project):
                yield Mount("protect", path.resolve())

    def confine(self, argv: Sequence[str]) -> Sequence[str]:
        return self._site.wrap(argv)

    def wrap(self, argv: Sequence[str], *, confined: bool = True) -> list[str]:
        """What really runs in place of `argv`. Both ways of starting a program come here."""
        lock = self.scratch / f"{os.urandom(4).hex()}.keeper"
        return kept(self.confine(argv) if confined else argv, lock)

    def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        confined: bool = True,
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.wrap(argv, confined=confined),
            cwd=self._workdir,
            env={**self.env, **(env or {})},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

    def executable(self, argv: Sequence[str]) -> Path:
        # An SDK may add this process's variables to those that it is given.
        withheld = [word for name in os.environ.keys() - self.env for word in ("-u", name)]
        command = shlex.join(["/usr/bin/env", *withheld, *self.wrap(argv)])
        path = self.scratch / "agent"
        path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        path.chmod(0o700)
        return path


def _writable(world: World, worker: Worker) -> list[Path]:
    birth = worker.birth
    found = [Path(path) for path in birth.writable]
    if not birth.readonly:
        found.append(Path(birth.workdir))
    if {"contract.bind", "contract.*"} & set(birth.actions) and not birth.readonly:
        found.append(sandbox.held_by(world, worker.id))
        found[-1].mkdir(parents=True, exist_ok=True)
    return found


def keepers_at_work(scratch: Path) -> bool:
    """Whether any program that was started with this scratch directory has a process left."""
    return any(map(is_held, scratch.glob("*.keeper")))
