"""The one place where an agent's program starts."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from keiyaku import settings
from keiyaku.akuma.model.records import Archetype, Worker
from keiyaku.akuma.model.variables import MAILBOX_VARIABLE
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Footprint, Stream
from keiyaku.akuma.supervisor import agent_home, mailbox, relocate
from keiyaku.akuma.supervisor.environment import RUN_MARK
from keiyaku.sandbox import modes, places, variables
from keiyaku.sandbox.model import Grant, Needs, Rule
from keiyaku.sandbox.site import Site
from keiyaku.settings import Reach
from keiyaku.system.locks import is_held
from keiyaku.system.processes import kept
from keiyaku.system.secrets import Secrets
from keiyaku.world import World


class Launch:
    """The `Launcher` that a supervisor hands to its provider. Close it when its agent has gone."""

    def __init__(
        self, world: World, worker: Worker, run: str, scratch: Path, place: Path | None = None
    ) -> None:
        """A job of the worker's has a `place` of its own, since both may run at once."""
        birth = worker.birth
        archetype = birth.archetype
        relocate.require_own_directories(world, birth)
        self.scratch = scratch
        self.state = places.state_of(world, worker.id)
        for directory in (scratch, self.state):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._workdir = birth.workdir
        self._confined = birth.mode == "confined"

        provider = registry.find(archetype.provider)
        footprint = provider.footprint(archetype, os.environ | archetype.env)
        allowed = list(footprint.variables)
        if archetype.api_key_env:
            allowed.append(archetype.api_key_env)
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
            place=place or places.place_of(world, worker.id),
            needs=Needs(env=own),
        )
        env = dict(os.environ)
        if self._confined:
            agents = agent_home.needs(footprint, self.state, os.environ | archetype.env)
            rules = [*agents.rules, *self._rules(world, worker, footprint)]
            grant = replace(
                grant,
                needs=replace(agents, rules=rules, env={**own, **agents.env}),
                programs=[*provider.locate(archetype, grant.workdir), *archetype.command],
                secrets=allowed,
                network=_reach(archetype),
                endpoints=list(filter(None, [archetype.base_url, *footprint.endpoints])),
            )
        else:
            allowed += settings.openings(world).variables
            env = variables.without_model_keys(env, allowed)
        self.site = Site(world, grant, env, self._confined)
        self.env: Mapping[str, str] = self.site.env

    def close(self) -> None:
        self.site.close()

    def route(self, url: str, key: str) -> tuple[str, str]:
        route = self.site.route(url, key)
        return route.url, route.key

    def own(self, private: Path) -> Path:
        if not self._confined or private.is_relative_to(self.state):
            return private
        return agent_home.own_directory(self.state, private)

    def _rules(self, world: World, worker: Worker, footprint: Footprint) -> Iterator[Rule]:
        box = mailbox.directory(world, worker.id)
        box.mkdir(exist_ok=True)
        yield Rule("write", box)
        yield Rule("write", self.state)
        yield Rule("read", self.scratch)
        if modes.working_backend(world).can_remap:
            yield Rule("link", world.state / mailbox.LINK, box)
        # A contract's worktree is judged by its diff, and git must be free to update it.
        if not Path(self._workdir).is_relative_to(world.worktrees):
            for name in footprint.in_project:
                path = Path(self._workdir, name).resolve()
                if path.is_relative_to(self._workdir):  # A link must not open what it leads to.
                    yield Rule("protect", path)

    def wrap(self, argv: Sequence[str], *, confined: bool = True) -> list[str]:
        """What really runs in place of `argv`. Both ways of starting a program come here."""
        if confined:
            argv = self.site.wrap(argv)
        return kept(argv, self.scratch / f"{os.urandom(4).hex()}.keeper")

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
        base = self.env
        if not confined:
            base = self.site.outside_env
        return subprocess.Popen(
            self.wrap(argv, confined=confined),
            cwd=self._workdir,
            env={**base, **(env or {})},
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


def _reach(archetype: Archetype) -> Reach | None:
    if archetype.network == "enabled":
        return None
    return archetype.network


def _writable(world: World, worker: Worker) -> list[Path]:
    birth = worker.birth
    found = [Path(path) for path in birth.writable]
    if not birth.readonly:
        found.append(Path(birth.workdir))
    if {"contract.bind", "contract.*"} & set(birth.actions) and not birth.readonly:
        found.append(places.held_by(world, worker.id))
        found[-1].mkdir(parents=True, exist_ok=True)
    return found


def keepers_at_work(scratch: Path) -> bool:
    """Whether any program that was started with this scratch directory has a process left."""
    return any(map(is_held, scratch.glob("*.keeper")))
