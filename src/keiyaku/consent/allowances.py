"""What `keiyaku allow` has opened to one project's sandboxes."""

from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from keiyaku.consent import names, store
from keiyaku.errors import Refused, Usage
from keiyaku.world import World

FILE = "allowed.json"
Entry = TypeVar("Entry")


class Allowances(Struct, frozen=True, kw_only=True):
    """The fields are named as in the user's `sandbox` setting, which they add to."""

    ports: tuple[int, ...] = ()
    hosts: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()

    def as_options(self) -> list[tuple[str, str]]:
        """Each entry, with the option of `keiyaku allow` that gives it."""
        return [
            *[("--port", str(port)) for port in self.ports],
            *[("--host", host) for host in self.hosts],
            *[("--read", path) for path in self.readable],
            *[("--write", path) for path in self.writable],
            *[("--variable", name) for name in self.variables],
        ]


def read(world: World) -> Allowances:
    return store.read(world, FILE, Allowances)


def source(world: World) -> Path | None:
    return store.locate(world, FILE)


def as_typed(typed: Allowances, start: Path) -> Allowances:
    """Check what a person typed in the directory `start`, and put it in the form that is kept."""
    try:
        return Allowances(
            ports=tuple(names.port(port) for port in typed.ports),
            hosts=tuple(names.host(host) for host in typed.hosts),
            readable=tuple(str(names.path(path, start)) for path in typed.readable),
            writable=tuple(str(names.path(path, start)) for path in typed.writable),
            variables=tuple(names.variable(name) for name in typed.variables),
        )
    except ValueError as error:
        raise Usage("usage", str(error), "see keiyaku allow --help") from error


def add(world: World, more: Allowances) -> Allowances:
    _refuse_unsafe(world, more)
    with store.locked(world):
        before = read(world)
        after = Allowances(
            ports=joined(before.ports, more.ports),
            hosts=joined(before.hosts, more.hosts),
            readable=joined(before.readable, more.readable),
            writable=joined(before.writable, more.writable),
            variables=joined(before.variables, more.variables),
        )
        store.write(world, FILE, after)
    return after


def inherit(world: World, allowed: Allowances) -> None:
    """Give a temporary World what the project that it works for was allowed."""
    if allowed != Allowances():
        with store.locked(world):
            store.write(world, FILE, allowed)


def revoke(world: World, unwanted: Allowances) -> Allowances:
    with store.locked(world):
        before = read(world)
        for option, value in unwanted.as_options():
            if (option, value) not in before.as_options():
                message = f"{option} {value} is not among this project's allowances"
                hint = "`keiyaku allow` lists them, and `keiyaku settings` shows all that is open"
                raise Refused("no-allowance", message, hint)
        after = Allowances(
            ports=_without(before.ports, unwanted.ports),
            hosts=_without(before.hosts, unwanted.hosts),
            readable=_without(before.readable, unwanted.readable),
            writable=_without(before.writable, unwanted.writable),
            variables=_without(before.variables, unwanted.variables),
        )
        store.write(world, FILE, after)
    return after


def joined(first: tuple[Entry, ...], second: tuple[Entry, ...]) -> tuple[Entry, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _without(entries: tuple[Entry, ...], unwanted: tuple[Entry, ...]) -> tuple[Entry, ...]:
    return tuple(entry for entry in entries if entry not in unwanted)


def _refuse_unsafe(world: World, more: Allowances) -> None:
    for host in more.hosts:
        if names.is_this_machine(host):
            message = f"{host} is this machine, whose services are opened one by one"
            raise Usage("usage", message, "name the service's port with --port")
    for path in map(Path, more.readable):
        _refuse_ours(path, [world.home, world.state])
    for path in map(Path, more.writable):
        _refuse_ours(path, [world.home, world.state, world.project, world.git_dir or world.state])
        # Whoever can write there can change the settings, or put a program in the user's way.
        for guarded in (world.home, Path.home().resolve(), world.root):
            if guarded.is_relative_to(path):
                message = f"{path} cannot be opened for writing: a worker could change {guarded}"
                raise Refused("cannot-allow", message, "name the one directory that is needed")
    for path in map(Path, (*more.readable, *more.writable)):
        if not path.exists():
            raise Refused("no-path", f"{path} does not exist", "check its name, or make it first")


def _refuse_ours(path: Path, ours: list[Path]) -> None:
    for directory in ours:
        if path.is_relative_to(directory):
            message = f"{path} cannot be opened: Keiyaku guards {directory} from workers"
            raise Refused("cannot-allow", message, "keep what they need in another directory")
