"""Settings: the project's `.keiyaku/settings.json` over the user's own."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import replace

from keiyaku.consent import allowances, names, risks, trust
from keiyaku.consent.risks import ProjectEntry
from keiyaku.consent.trust import TrustRequest
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system.text import parse_json, read_file
from keiyaku.system.units import parse_duration
from keiyaku.world import World

# A repository that was just cloned must not be able to set these.
USER_ONLY = ("sandbox", "temporal", "cacheGigabytes", "notify", "forges")
FORGES_EXAMPLE = '{"git.example.com:3000": {"kind": "gitea", "tokenEnv": "GITEA_TOKEN"}}'
PROJECT_FILE = ".keiyaku/settings.json"
# A check that is simply left out would let work land unchecked, so this takes its place.
UNTRUSTED_CHECK = (
    "echo 'This check was not run: it would run outside any sandbox, and is not trusted."
    " A person must run `keiyaku trust`.' >&2; exit 1"
)


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Bundle(Section, frozen=True):
    gates: tuple[str, ...]
    kind: Literal["bundle"] = "bundle"


class Hook(Section, frozen=True):
    argv: Annotated[tuple[str, ...], Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(gt=0)] = 30 * 60 * 1000
    name: str = ""
    # Globs. What it made is reused while these files are the same. When it is unset it is not
    # encoded, so the digests that journals hold stay as they were.
    inputs: Annotated[tuple[str, ...], Meta(min_length=1)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.inputs is not UNSET:
            _require_globs(self.inputs, "a step's `inputs`")

    @property
    def globs(self) -> list[str]:
        if self.inputs is UNSET:
            return []
        return [pattern.removesuffix("/") for pattern in self.inputs]


class WorktreeHooks(Section, frozen=True):
    create: tuple[Hook, ...] = ()
    destroy: tuple[Hook, ...] = ()

    def __post_init__(self) -> None:
        if any(hook.globs for hook in self.destroy):
            raise ValueError("only a step of `create` takes `inputs`")


class ProjectCheck(Section, frozen=True):
    run: str
    timeout: str = "30m"
    # Globs, as in a Region. The check applies only to a delivery that touches one of them.
    paths: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if not self.run.strip():
            raise ValueError("a check's `run` is empty")
        if parse_duration(self.timeout) <= 0:
            raise ValueError("a check's `timeout` must be more than 0")
        _require_globs(self.paths or (), "a check's `paths`")


def _require_globs(patterns: tuple[str, ...], where: str) -> None:
    for pattern in patterns:
        # A pattern that can match nothing would switch a check or a step off without a word.
        segments = pattern.removesuffix("/").split("/")
        is_plain = {"", ".", ".."}.isdisjoint(segments) and pattern == pattern.strip()
        if not is_plain or "\\" in pattern or pattern.startswith(("!", "~")):
            raise ValueError(
                f"{pattern!r} in {where} is no glob from the repository's root, such as src/**"
            )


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


class Notify(Section, frozen=True):
    """Where notifications go: to a command's stdin, and to Apprise's URLs."""

    command: tuple[Annotated[str, Meta(pattern=r"^[^\x00]*$")], ...] = ()
    urls: tuple[Annotated[str, Meta(pattern=r"^\w+://")], ...] = ()


class Temporal(Section, frozen=True):
    """Where runners take trials and checks from. Content goes through the git `remote`."""

    address: str
    remote: str
    namespace: str = "default"
    task_queue: str = "keiyaku"
    tls: bool = False
    api_key_env: str | None = None
    lost_after_seconds: Annotated[float, Meta(gt=0)] = 30


class ForgeEntry(Section, frozen=True):
    """What runs at a host, and the variable that holds the token for that host alone."""

    kind: Literal["github", "gitlab", "gitea"]
    token_env: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")] | None = None
    poll: str = "60s"

    def __post_init__(self) -> None:
        if parse_duration(self.poll) <= 0:
            raise ValueError("a forge's `poll` must be more than 0")


# HOST[:PORT], and then the path of a server that is not at its host's root.
ForgeHost = Annotated[str, Meta(pattern=r"^([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/[\w.~-]+)*\Z")]
Count = Annotated[int, Meta(ge=1)]


class RunDefaults(Section, frozen=True):
    """What `run` takes for an option that is neither typed nor remembered by the contract."""

    worker: str | None = None
    reviewer: str | None = None
    examiner: str | None = None
    rounds: Count | None = None
    attempts: Count = 1
    jobs: Count = 1
    budget: Annotated[float, Meta(gt=0)] | None = None
    turn_timeout: str | None = None
    silence_timeout: str | None = None
    gates: tuple[str, ...] | None = None
    proof: Literal["required", "none"] | None = None
    target: str | None = None
    pull_request: bool = False

    def __post_init__(self) -> None:
        for limit in (self.turn_timeout, self.silence_timeout):
            if limit is not None and parse_duration(limit) <= 0:
                raise ValueError("a timeout of `run` must be more than 0")


class CommitRules(Section, frozen=True):
    subject: Literal["title", "worker"] = "title"
    sign_off: bool = False


class Settings(Struct, frozen=True, rename="camel"):
    gates: dict[str, Bundle] = field(default_factory=dict)
    worktree: WorktreeHooks = WorktreeHooks()
    checks: dict[str, ProjectCheck] = field(default_factory=dict)
    # Tests, by the names that receipts give them, that may fail while they fail on the target.
    known_failures: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    parallel_checks: Annotated[int, Meta(ge=1, le=1024)] = max(2, os.cpu_count() or 2)
    region: Literal["enforce", "advise"] = "enforce"
    proof: Literal["required", "none"] = "required"  # `none` waives it for every contract.
    landing: Literal["push", "pull-request"] = "push"  # For a target on a remote.
    commit: CommitRules = CommitRules()
    hooks: bool = True  # Whether the repository's commit hooks judge a delivery.
    run: RunDefaults = RunDefaults()
    stack_size: Annotated[int, Meta(ge=1)] = 64
    temporal: Temporal | None = None
    notify: Notify | None = None
    forges: dict[ForgeHost, ForgeEntry] = field(default_factory=dict)
    sandbox: Literal["on", "off", "ask"] | Openings = "on"
    # For the workspaces and the shared caches of all projects together.
    cache_gigabytes: Annotated[float, Meta(ge=0, le=1e9)] = 20

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_gigabytes * 10**9)


def load(world: World) -> Settings:
    """The project's entries replace the user's of the same name, section by section."""
    merged = users_keys(world)
    for key, value in heeded_keys(world, merged).items():
        users = merged.get(key)
        if isinstance(users, dict) and isinstance(value, dict):
            merged[key] = users | value
        else:
            merged[key] = value
    return msgspec.convert(merged, Settings)


def users_keys(world: World) -> dict[str, Any]:
    return _read(world.home / "settings.json")


def projects_keys(world: World) -> dict[str, Any]:
    """All that the project's file says, whether it counts or not."""
    return _read(world.root / PROJECT_FILE, unchecked=USER_ONLY)


def heeded_keys(world: World, users: dict[str, Any]) -> dict[str, Any]:
    """What counts of the project's file, given the user's own keys."""
    entries = _entries(projects_keys(world))
    waiting = trust.waiting(world, [_request(entry, users) for entry in entries])
    risk_by_name = {request.name: request.risk for request in waiting}
    heeded: dict[str, Any] = {}
    for entry in entries:
        value = entry.value
        risk = risk_by_name.get(entry.full_name)
        if risk == risks.UNCONFINED and entry.section == "checks":
            value = {"run": UNTRUSTED_CHECK}
        elif risk:
            continue
        if entry.name is None:
            heeded[entry.section] = value
        else:
            heeded.setdefault(entry.section, {})[entry.name] = value
    return heeded


def requests(world: World) -> list[TrustRequest]:
    """What `keiyaku trust` would accept of the project's settings."""
    users = users_keys(world)
    return [_request(entry, users) for entry in _entries(projects_keys(world))]


def untrusted(world: World) -> list[TrustRequest]:
    return trust.waiting(world, requests(world))


def is_held_check(request: TrustRequest) -> bool:
    """Whether this untrusted entry is a check that fails without being run."""
    return request.name.startswith("checks.") and request.risk == risks.UNCONFINED


def describe_untrusted(request: TrustRequest) -> str:
    fate = "is ignored"
    if is_held_check(request):
        fate = "is not run, and so cannot pass,"
    name = trust.inert_name(request.name)
    return f"`{name}` in {request.file} {fate} until you run `keiyaku trust`: {request.risk}"


def _request(entry: ProjectEntry, users: dict[str, Any]) -> TrustRequest:
    return TrustRequest(PROJECT_FILE, entry.full_name, entry.value, risks.of(entry, users))


def _entries(keys: dict[str, Any]) -> list[ProjectEntry]:
    entries = []
    for section, value in keys.items():
        if section in USER_ONLY or section not in Settings.__struct_encode_fields__:
            continue
        if isinstance(value, dict):
            entries += [ProjectEntry(section, name, each) for name, each in value.items()]
        else:
            entries.append(ProjectEntry(section, None, value))
    return entries


def sandbox(world: World) -> Literal["on", "off", "ask"] | Openings:
    return msgspec.convert(users_keys(world), Settings).sandbox


def temporal(world: World) -> Temporal | None:
    return msgspec.convert(users_keys(world), Settings).temporal


def notify(world: World) -> Notify | None:
    return msgspec.convert(users_keys(world), Settings).notify


def forges(home: Path) -> dict[str, ForgeEntry]:
    return msgspec.convert(_read(home / "settings.json"), Settings).forges


def forge_tokens(world: World) -> set[str]:
    """The variables that `forges` names. No worker or check gets one, whatever it is called."""
    return {entry.token_env for entry in forges(world.home).values() if entry.token_env}


def cache_bytes(world: World) -> int:
    return msgspec.convert(users_keys(world), Settings).cache_bytes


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


def _read(path: Path, unchecked: tuple[str, ...] = ()) -> dict[str, Any]:
    if not path.exists():
        return {}
    text = read_file(path)
    if not text.strip():
        return {}
    keys = parse_json(text, str(path))
    if not isinstance(keys, dict):
        raise Refused("bad-settings", f"{path}: Expected `object`, with a key for each section")
    try:
        msgspec.convert({key: keys[key] for key in keys if key not in unchecked}, Settings)
    except msgspec.ValidationError as error:
        raise Refused("bad-settings", f"{path}: {error}", _forms_of(str(error))) from error
    known = Settings.__struct_encode_fields__
    for key in keys:
        if key in known:
            continue
        # Other tools keep sections here too. A near miss, though, would silently drop a check.
        hint = did_you_mean(key.strip().lower(), known)
        if hint:
            raise Refused("bad-settings", f"{path}: unknown section {key!r}", hint)
    return keys


def _forms_of(error: str) -> str:
    """A hint for the settings that take several forms, which msgspec's message does not list."""
    if "`$.sandbox.network" in error:
        return '`network` is "web", "disabled", "host" or a list of hosts'
    if "`$.forges" in error:
        return f"`forges` is like {FORGES_EXAMPLE}"
    if error.endswith("`$.sandbox`"):
        keys = ", ".join(Openings.__struct_encode_fields__)
        return f'`sandbox` is "on", "off", "ask" or an object with some of {keys}'
    return ""
