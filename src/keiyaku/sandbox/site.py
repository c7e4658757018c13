"""Where a process runs: in a sandbox, or as typed if the user has turned the sandbox off.

Workers, checks, setup commands and jobs all start through a `Site`.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from keiyaku import settings
from keiyaku.errors import Fault, Refused
from keiyaku.git.run import outside_git
from keiyaku.sandbox import (
    caches,
    main_checkout,
    modes,
    opened_home,
    policy,
    private,
    tools,
    variables,
    walls,
)
from keiyaku.sandbox.backends.base import Backend
from keiyaku.sandbox.git_view.view import GitView
from keiyaku.sandbox.model import Grant, Needs, Policy, Room, Rule
from keiyaku.sandbox.network.gateway import Gateway, Route
from keiyaku.system import loader
from keiyaku.system.bounded import KILLED, Finished, run_bounded
from keiyaku.system.progress import Progress, silent
from keiyaku.system.secrets import Secrets
from keiyaku.world import World

# A back end's own failure is exit 1, like a command's. This line tells them apart.
_STARTED = "keiyaku: started\n"
_ANNOUNCE = ("/bin/sh", "-c", f'echo {_STARTED.strip()}; exec "$@"', "keiyaku")


class Site:
    """Close it once its processes have ended: until then it serves their network."""

    def __init__(
        self, world: World, grant: Grant, env: Mapping[str, str], confined: bool | None = None
    ) -> None:
        """`confined` is for a worker or a job, where that was decided when it was made."""
        if confined is None:
            confined = modes.mode(world) == "confined"
        self._forge_tokens = settings.forge_tokens(world)
        env = {name: value for name, value in env.items() if name not in self._forge_tokens}
        self.env = {**outside_git(env), **grant.needs.env}
        self.outside_env = self.env  # For an action that a person has approved.
        self.gateway: Gateway | None = None
        self._world = world
        self._grant = grant
        self._policy: Policy | None = None
        self._git: GitView | None = None
        self._withheld: list[str] = []
        self._only_inside: dict[str, str] = {}  # Variables that our own launchers must not obey.
        self._real_paths: dict[Path, Path] = {}
        self._resources = ExitStack()
        if confined:
            try:
                self._confine(modes.working_backend(world), outside_git(env))
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Safe to call twice."""
        self._resources.close()

    def refresh(self) -> None:
        """Show a process that lives on what git has done outside. Call it around each turn."""
        if self._git:
            self._git.refresh()

    def wrap(self, argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` here. Whoever starts it must give it `env`."""
        if not self._policy or not self._git:
            return list(argv)
        self._require_same_directories()
        self.refresh()
        if self._only_inside:
            restored = [f"{name}={value}" for name, value in self._only_inside.items()]
            argv = ["/usr/bin/env", *restored, *argv]
        rules = [*self._policy.rules, *self._git.later_rules()]
        return self._cell.wrap(replace(self._policy, rules=rules), argv)

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        cancelled: Callable[[], bool],
        on_output: Callable[[bytes], None] = lambda _: None,
        on_wall: Progress = silent,
    ) -> Finished:
        if self._policy:
            argv = self.wrap([*_ANNOUNCE, *argv])
        done = run_bounded(argv, self._grant.workdir, self.env, timeout, cancelled, on_output)
        if self._policy and _STARTED not in done.output and done.exit_code not in (None, *KILLED):
            raise Fault("no-sandbox", f"the sandbox would not start: {done.output.strip()}")
        output = done.output.replace(_STARTED, "", 1)
        if done.exit_code != 0:
            for wall in self.walls(output):
                on_wall(wall)
                output += f"\nkeiyaku: {wall}"
        return replace(done, output=Secrets(os.environ, *self._forge_tokens).redact(output))

    def route(self, url: str, key: str) -> Route:
        """What to tell a process, so that its calls reach `url` with a `key` that it never has."""
        if not self.gateway or self._cell.proxy_port is None:
            return Route(url, key)
        return self.gateway.inject(self._cell.proxy_port, url, key)

    def walls(self, output: str) -> list[str]:
        """What the sandbox refused a process that failed with this output, and how to allow it."""
        if not self._policy or not self.gateway:
            return []
        return walls.explain(output, self._room, self._policy, self._withheld, self.gateway)

    def _require_same_directories(self) -> None:
        """Whoever can write beside a granted directory could have put a link in its place."""
        for path, real in self._real_paths.items():
            if path.resolve() != real:
                raise Refused("no-directory", f"{path} has become a link to {path.resolve()}")

    def _confine(self, backend: Backend, user_env: Mapping[str, str]) -> None:
        world = self._world
        grant = self._grant
        opened = settings.openings(world)
        home = grant.place / "home"
        for directory in (home, grant.place / "tmp"):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)

        network = policy.network(grant, opened)
        self.gateway = Gateway(network, user_env)
        self._resources.callback(self.gateway.close)
        self._cell = backend.open(grant.place, self.gateway)
        self._resources.callback(self._cell.close)

        self._resources.callback(caches.hold(world).release)
        cache = caches.choose(world, grant, backend)
        self._room = Room(
            world=world,
            grant=grant,
            user_env=user_env,
            home=home,
            cache=cache.path,
            own_store=cache.own_store,
            proxy_port=self._cell.proxy_port,
            can_remap=backend.can_remap,
        )
        self._git = GitView(self._room)
        self._resources.callback(self._git.close)
        # Where two of these set one variable or one name in the home, the later one wins.
        needs = [
            Needs(rules=[*policy.base_rules(self._room, opened), *cache.rules]),
            self._cell.needs(home),
            tools.needs(self._room),
            *self._git.open(),
            main_checkout.needs(self._room),
            Needs(env=self.gateway.variables(self._cell.proxy_port)),
            grant.needs,
        ]
        self._resources.callback(main_checkout.finish, world, grant.place)
        needs.append(opened_home.needs(self._room, opened, needs))
        private.furnish_home(home, needs)

        kept = variables.passed_on(user_env, [*grant.secrets, *opened.variables])
        self._withheld = sorted(name for name in user_env if kept.get(name) != user_env[name])
        self.outside_env = {**kept, **grant.needs.env}
        self.env = variables.with_private_home(kept, home)
        rules: list[Rule] = []
        for each in needs:
            self.env.update(each.env)
            rules += each.rules
        for each in needs:
            for directory in each.first_on_path:
                self.env["PATH"] = f"{directory}{os.pathsep}{self.env.get('PATH', os.defpath)}"
        safe = loader.safe_values(self.env, policy.untrusted_directories(world, grant))
        self._only_inside = {name: self.env[name] for name in safe}
        self.env.update(safe)
        self._real_paths = {path: path.resolve() for path in (grant.workdir, *grant.writable)}
        self._policy = Policy(
            workdir=grant.workdir, rules=rules, network=network, limits=opened.limits
        )
        self._cell.check(self._policy)
