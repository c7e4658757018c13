"""The one place where an agent's program starts."""

import os
import shlex
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from keiyaku import settings
from keiyaku.akuma.model.records import Archetype, Worker
from keiyaku.akuma.model.variables import ACTOR_VARIABLE, MAILBOX_VARIABLE
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Stream
from keiyaku.akuma.supervisor import mailbox, relocate
from keiyaku.akuma.supervisor.agent_home import HOME_VARIABLES, AgentHome
from keiyaku.akuma.supervisor.environment import RUN_MARK
from keiyaku.checks import redirect
from keiyaku.sandbox import modes, places, policy, variables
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
        self,
        world: World,
        worker: Worker,
        run: str,
        scratch: Path,
        job_place: Path | None = None,
    ) -> None:
        """A job of the worker's has a place of its own, and none of the agent's files or keys."""
        birth = worker.birth
        archetype = birth.archetype
        relocate.require_own_directories(world, birth)
        self.scratch = scratch
        self.state = places.state_of(world, worker.id)
        for directory in (scratch, self.state):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._world = world
        self._worker = worker
        self._workdir = birth.workdir
        self._confined = birth.mode == "confined"
        self._is_job = job_place is not None
        self.port = 0
        self._provider = registry.find(archetype.provider)
        self.user_env: Mapping[str, str] = os.environ | archetype.env
        self._footprint = self._provider.footprint(archetype, self.user_env)
        self.keys = Secrets(self.user_env, archetype.api_key_env, *settings.forge_tokens(world))

        withheld = self._withheld()
        env = {name: value for name, value in os.environ.items() if name not in withheld}
        own = {name: value for name, value in archetype.env.items() if name not in withheld}
        own |= {
            "PWD": birth.workdir,
            "KEIYAKU_AKUMA": worker.id,
            ACTOR_VARIABLE: worker.id,
            "KEIYAKU_HOME": str(world.home),
            MAILBOX_VARIABLE: str(mailbox.directory(world, worker.id)),
            RUN_MARK: run,
        }
        grant = Grant(
            workdir=Path(birth.workdir),
            writable=_writable(world, worker),
            place=job_place or places.place_of(world, worker.id),
            needs=Needs(env=own),
        )
        self._home = AgentHome(self._footprint, self.state, grant.place / "home", self.user_env)
        if self._confined:
            grant = self._confined_grant(grant)
        else:
            allowed = [*self._secrets(), *settings.openings(world).variables]
            env = variables.without_model_keys(env, allowed)
        self.site = Site(world, self._with_own_code(grant), env, self._confined)
        self.env: Mapping[str, str] = self.site.env

    def close(self) -> None:
        self.site.close()

    def route(self, url: str, key: str) -> tuple[str, str]:
        route = self.site.route(url, key)
        return route.url, route.key

    def own(self, private: Path) -> Path:
        if not self._confined or private.is_relative_to(self.state):
            return private
        return self._home.own_directory(private)

    def put(self, path: Path, content: bytes) -> None:
        assert self._confined, "an unconfined program reads the user's own files"
        self._home.put(path, content)

    def _withheld(self) -> set[str]:
        """The variables that it must not get, whoever names them."""
        names: set[str] = set()
        if self._confined:
            names.update(self._footprint.withheld)
        key = self._worker.birth.archetype.api_key_env
        can = self._provider.capabilities
        if key and (can.has_own_tools or (self._is_job and not can.runs_users_command)):
            names.add(key)
        return names

    def _secrets(self) -> list[str]:
        """Globs for the secret variables that it may have."""
        allowed: list[str] = []
        if not self._is_job:
            allowed += self._footprint.variables
        key = self._worker.birth.archetype.api_key_env
        if key:
            allowed.append(key)
        return allowed

    def _with_own_code(self, grant: Grant) -> Grant:
        """Its tests must import the code that it works on, as a check's do."""
        can_remap = self._confined and modes.working_backend(self._world).can_remap
        hook = self.scratch / "imports"
        own = redirect.for_worker(self._world, grant, self.user_env, hook, can_remap)
        rules = [*own.rules, *grant.needs.rules]
        env = {**grant.needs.env, **own.env}
        return replace(grant, needs=replace(grant.needs, rules=rules, env=env))

    def _confined_grant(self, grant: Grant) -> Grant:
        archetype = self._worker.birth.archetype
        can_remap = modes.working_backend(self._world).can_remap
        agents = Needs()
        endpoints = []
        if not self._is_job:
            agents = self._home.furnish(
                self.scratch, policy.untrusted_directories(self._world, grant), can_remap
            )
        if not self._is_job and not self._provider.capabilities.has_own_tools:
            endpoints = [url for url in (archetype.base_url, *self._footprint.endpoints) if url]
        if self._footprint.listens and not can_remap:  # It has no loopback of its own.
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            grant = replace(grant, port=self.port)
        # An archetype that names a home says where the user's files are. It cannot open that home.
        env = {name: value for name, value in grant.needs.env.items() if name not in HOME_VARIABLES}
        needs = replace(
            agents, rules=[*agents.rules, *self._rules(can_remap)], env={**env, **agents.env}
        )
        programs = [*self._provider.locate(archetype, grant.workdir), *archetype.command]
        programs += self._home.programs
        if archetype.untrusted:
            programs = []
        return replace(
            grant,
            needs=needs,
            programs=programs,
            secrets=self._secrets(),
            network=_reach(archetype),
            endpoints=endpoints,
        )

    def _rules(self, can_remap: bool) -> Iterator[Rule]:
        world = self._world
        box = mailbox.directory(world, self._worker.id)
        box.mkdir(exist_ok=True)
        yield Rule("write", box)
        yield Rule("read", self.scratch)
        # A job runs while the agent starts, and could swap a directory there for a link.
        if not self._is_job:
            yield Rule("write", self.state)
        if can_remap:
            yield Rule("link", world.state / mailbox.LINK, box)
        # A contract's worktree is judged by its diff, and git must be free to update it.
        if not Path(self._workdir).is_relative_to(world.worktrees):
            for name in self._footprint.in_project:
                yield Rule("protect", Path(self._workdir, name))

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
