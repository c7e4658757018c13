"""Settings: the project's `.keiyaku/settings.json` over the user's own."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from keiyaku.consent import allowances, names
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system.text import parse_json, read_file
from keiyaku.system.units import parse_duration
from keiyaku.world import World

# A repository that was just cloned must not be able to set these.
USER_ONLY = ("sandbox", "temporal")


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Bundle(Section, frozen=True):
    gates: tuple[str, ...]
    kind: Literal["bundle"] = "bundle"


class Hook(Section, frozen=True):
    argv: Annotated[tuple[str, ...], Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(gt=0)] = 30 * 60 * 1000
    name: str = ""


class WorktreeHooks(Section, frozen=True):
    create: tuple[Hook, ...] = ()
    destroy: tuple[Hook, ...] = ()


class ProjectCheck(Section, frozen=True):
    run: str
    timeout: str = "30m"

    def __post_init__(self) -> None:
        if not self.run.strip():
            raise ValueError("a check's `run` is empty")
        if parse_duration(self.timeout) <= 0:
            raise ValueError("a check's `timeout` must be more than 0")


# Where a sandbox can connect to: the web, nowhere, wherever this machine can, or these hosts.
Reach = Literal["web", "disabled", "host"] | tuple[str, ...]
Port = Annotated[int, Meta(ge=1, le=65535)]


class Limits(Section, frozen=True):
    """Far above what a build needs. They stop a fork bomb, or a log that never ends."""

    processes: Annotated[int, Meta(ge=16, le=1 << 22)] = 8192  # Threads count too.
    file_bytes: Annotated[int, Meta(ge=1 << 20, le=1 << 62)] = 32 << 30


class Openings(Section, frozen=True):
    """What the user opens to sandboxes."""

    writable: tuple[Annotated[str, Meta(pattern="^[~/]")], ...] = ()
    readable: tuple[Annotated[str, Meta(pattern="^[~/]")], ...] = ()
    variables: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    hosts: tuple[str, ...] = ()
    network: Reach = "web"
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        for path in (*self.writable, *self.readable):
            names.path(path, Path("/"))
        for host in self.hosts:
            names.host(host)
        if isinstance(self.network, tuple):
            names.network_hosts(self.network)


class Temporal(Section, frozen=True):
    """Where runners take trials and checks from. Content goes through the git `remote`."""

    address: str
    remote: str
    namespace: str = "default"
    task_queue: str = "keiyaku"
    tls: bool = False
    api_key_env: str | None = None
    lost_after_seconds: Annotated[float, Meta(gt=0)] = 30


class Settings(Struct, frozen=True, rename="camel"):
    gates: dict[str, Bundle] = field(default_factory=dict)
    worktree: WorktreeHooks = WorktreeHooks()
    checks: dict[str, ProjectCheck] = field(default_factory=dict)
    parallel_checks: Annotated[int, Meta(ge=1, le=1024)] = max(2, os.cpu_count() or 2)
    region: Literal["enforce", "advise"] = "enforce"
    landing: Literal["push", "pull-request"] = "push"  # For a target on a remote.
    stack_size: Annotated[int, Meta(ge=1)] = 64
    temporal: Temporal | None = None
    sandbox: Literal["on", "off", "ask"] | Openings = "on"


def load(world: World) -> Settings:
    """The project's entries replace the user's of the same name, section by section."""
    merged = _read(world.home / "settings.json")
    for key, value in _read(world.project / "settings.json").items():
        if key in USER_ONLY:
            continue
        users = merged.get(key)
        if isinstance(users, dict) and isinstance(value, dict):
            merged[key] = users | value
        else:
            merged[key] = value
    return msgspec.convert(merged, Settings)


def layers(world: World) -> list[tuple[Path, dict[str, Any]]]:
    """The user's file and then the project's, each with what it says."""
    paths = (world.home / "settings.json", world.project / "settings.json")
    return [(path, _read(path)) for path in paths]


def sandbox(world: World) -> Literal["on", "off", "ask"] | Openings:
    return msgspec.convert(_read(world.home / "settings.json"), Settings).sandbox


def temporal(world: World) -> Temporal | None:
    return msgspec.convert(_read(world.home / "settings.json"), Settings).temporal


def openings(world: World) -> Openings:
    """What the user's settings open everywhere, and what `keiyaku allow` opened here."""
    everywhere = sandbox(world)
    if not isinstance(everywhere, Openings):
        everywhere = Openings()
    here = allowances.read(world)
    return replace(
        everywhere,
        ports=allowances.joined(everywhere.ports, here.ports),
        hosts=allowances.joined(everywhere.hosts, here.hosts),
        readable=allowances.joined(everywhere.readable, here.readable),
        writable=allowances.joined(everywhere.writable, here.writable),
        variables=allowances.joined(everywhere.variables, here.variables),
    )


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    text = read_file(path)
    if not text.strip():
        return {}
    keys: dict[str, Any] = parse_json(text, str(path))
    try:
        msgspec.convert(keys, Settings)
    except msgspec.ValidationError as error:
        raise Refused("bad-settings", f"{path}: {error}") from error
    known = Settings.__struct_encode_fields__
    for key in keys:
        if key in known:
            continue
        # Other tools keep sections here too. A near miss, though, would silently drop a check.
        hint = did_you_mean(key.strip().lower(), known)
        if hint:
            raise Refused("bad-settings", f"{path}: unknown section {key!r}", hint)
    return keys
