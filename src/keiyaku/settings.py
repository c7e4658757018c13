"""Settings: the project's `.keiyaku/settings.json` over the user's own.

The string below each field is its entry in the reference. Unlike an annotation, it costs nothing
when a command starts.
"""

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
# Sections that only the original Keiyaku, in TypeScript, reads, and what to use in their place.
REPLACED = {
    "providers": "put `provider`, and any `command` or `env`, in an archetype: akuma/NAME.md",
    "git": "remove it; a delivery is always checked as merged onto the newest target",
}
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
    """The gates that the bundle's name stands for."""
    kind: Literal["bundle"] = "bundle"
    """The only kind of entry, so it may be left out."""


class Hook(Section, frozen=True):
    argv: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The program and its arguments. No shell reads them."""
    timeout_ms: Annotated[int, Meta(gt=0)] = 30 * 60 * 1000
    """How long it may take, in milliseconds."""
    name: str = ""
    """What messages call this step."""
    # When it is unset it is not encoded, so the digests that journals hold stay as they were.
    inputs: Annotated[tuple[str, ...], Meta(min_length=1)] | UnsetType = UNSET
    """Globs, for `create` only. What the step made is reused while these files are the same."""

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
    """Setup commands for each new worktree and each clean checkout, in order."""
    destroy: tuple[Hook, ...] = ()
    """Commands that run before a worktree is removed."""

    def __post_init__(self) -> None:
        if any(hook.globs for hook in self.destroy):
            raise ValueError("only a step of `create` takes `inputs`")


class ProjectCheck(Section, frozen=True):
    run: str
    """The Bash script, which must exit with 0."""
    timeout: str = "30m"
    """How long it may take."""
    paths: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    """Globs, as in a Region. The check applies only to a delivery that touches one of them."""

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

    processes: Annotated[int, Meta(ge=16, le=1 << 22)] = 8192
    """The most processes. Threads count too."""
    file_bytes: Annotated[int, Meta(ge=1 << 20, le=1 << 62)] = 32 << 30
    """The largest file that may be written."""


class Openings(Section, frozen=True):
    """What the user opens to sandboxes."""

    writable: tuple[Annotated[str, Meta(pattern="^[~/]")], ...] = ()
    """Paths that sandboxes may change. Each begins with `/` or `~`."""
    readable: tuple[Annotated[str, Meta(pattern="^[~/]")], ...] = ()
    """Paths that sandboxes may read. Each begins with `/` or `~`."""
    variables: tuple[str, ...] = ()
    """Environment variables that are passed in, though they would be withheld."""
    ports: tuple[Port, ...] = ()
    """Ports of this machine that sandboxes may connect to."""
    hosts: tuple[str, ...] = ()
    """Hosts that sandboxes may connect to, besides those of `network`."""
    network: Reach = "web"
    """What sandboxes reach: the web, nothing, all that this machine can, or only these hosts."""
    limits: Limits = Limits()
    """Bounds that stop a fork bomb, or a log that never ends."""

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
    """A program and its arguments. It gets each event as JSON on stdin."""
    urls: tuple[Annotated[str, Meta(pattern=r"^\w+://")], ...] = ()
    """Apprise's URLs. They need the `notify` extra."""


class Temporal(Section, frozen=True):
    """Where runners take trials and checks from. Content goes through the git `remote`."""

    address: str
    """The server, as HOST:PORT."""
    remote: str
    """The git remote through which clients and runners exchange files."""
    namespace: str = "default"
    """The namespace on that server."""
    task_queue: str = "keiyaku"
    """The queue that runners take work from."""
    tls: bool = False
    """Whether to connect with TLS."""
    api_key_env: str | None = None
    """The variable that holds the server's API key."""
    lost_after_seconds: Annotated[float, Meta(gt=0)] = 30
    """How long a runner may be silent before it counts as lost."""


class ForgeEntry(Section, frozen=True):
    """What runs at a host, and the variable that holds the token for that host alone."""

    kind: Literal["github", "gitlab", "gitea"]
    """The program that runs at this host."""
    token_env: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")] | None = None
    """The variable that holds the token for this host. No worker or check gets it."""
    poll: str = "60s"
    """How often a run looks at the forge."""

    def __post_init__(self) -> None:
        if parse_duration(self.poll) <= 0:
            raise ValueError("a forge's `poll` must be more than 0")


# HOST[:PORT], and then the path of a server that is not at its host's root.
ForgeHost = Annotated[str, Meta(pattern=r"^([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/[\w.~-]+)*\Z")]
Count = Annotated[int, Meta(ge=1)]


class RunDefaults(Section, frozen=True):
    """What `run` takes for an option that is neither typed nor remembered by the contract."""

    worker: str | None = None
    """The archetype that does the work."""
    reviewer: str | None = None
    """The archetype that reviews each delivery."""
    examiner: str | None = None
    """The archetype that writes hidden tests before the work."""
    rounds: Count | None = None
    """How many tries a worker gets at one contract."""
    attempts: Count = 1
    """How many rival contracts try the same work."""
    jobs: Count = 1
    """How many contracts are worked on at once."""
    budget: Annotated[float, Meta(gt=0)] | None = None
    """The most that a whole run spends, in dollars."""
    turn_timeout: str | None = None
    """How long one turn of a worker may take."""
    silence_timeout: str | None = None
    """How long a worker may be silent."""
    gates: tuple[str, ...] | None = None
    """The gates, or bundles of them, for the contracts that `run` binds."""
    proof: Literal["required", "none"] | None = None
    """`none` waives proof for the contracts that `run` binds."""
    target: str | None = None
    """The branch to land on."""
    pull_request: bool = False
    """Whether to land by pull request."""

    def __post_init__(self) -> None:
        for limit in (self.turn_timeout, self.silence_timeout):
            if limit is not None and parse_duration(limit) <= 0:
                raise ValueError("a timeout of `run` must be more than 0")


class CommitRules(Section, frozen=True):
    subject: Literal["title", "worker"] = "title"
    """Whether the subject is the contract's title or the worker's own."""
    sign_off: bool = False
    """Whether to add `Signed-off-by` in your name."""


class Settings(Struct, frozen=True, rename="camel"):
    gates: dict[str, Bundle] = field(default_factory=dict)
    """Bundles for `--gates`, by name. The one named `default` replaces the default gates."""
    worktree: WorktreeHooks = WorktreeHooks()
    """Commands that prepare a checkout, and that clear up after it."""
    checks: dict[str, ProjectCheck] = field(default_factory=dict)
    """Checks that apply to every contract, by name."""
    known_failures: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    """Tests, by the names that receipts give them, that may fail while they fail on the target."""
    parallel_checks: Annotated[int, Meta(ge=1, le=1024)] = max(2, os.cpu_count() or 2)
    """How many checks run at once. By default, one for each processor, and at least 2."""
    region: Literal["enforce", "advise"] = "enforce"
    """`advise` reports changes outside a contract's Region, and lets them land."""
    proof: Literal["required", "none"] = "required"
    """`none` waives proof for every contract."""
    landing: Literal["push", "pull-request"] = "push"
    """How work lands on a target that is on a remote."""
    commit: CommitRules = CommitRules()
    """How a landed commit is worded."""
    hooks: bool = True
    """Whether the repository's commit hooks judge a delivery."""
    run: RunDefaults = RunDefaults()
    """What `run` takes for an option that is neither typed nor remembered by the contract."""
    stack_size: Annotated[int, Meta(ge=1)] = 64
    """The most deliveries that are checked and landed together. With 1, each commit is checked."""
    temporal: Temporal | None = None
    """The Temporal server through which other machines run trials and checks."""
    notify: Notify | None = None
    """Where to say that somebody is needed, or that a run has ended."""
    forges: dict[ForgeHost, ForgeEntry] = field(default_factory=dict)
    """What runs at each host. A name is HOST[:PORT], and then a path if the server has one."""
    sandbox: Literal["on", "off", "ask"] | Openings = "on"
    """`off` confines nothing, and `ask` has workers ask first where no sandbox works.

    An object means `on`, with the openings that it lists.
    """
    cache_gigabytes: Annotated[float, Meta(ge=0, le=1e9)] = 20
    """The disk that the workspaces and shared caches of all projects may use together."""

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


class Ignored(Struct, frozen=True):
    """A section of a settings file that has no effect."""

    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.message}: {self.fix}"


def ignored(world: World) -> list[Ignored]:
    """The sections that Keiyaku does not know, and those that a project may not set."""
    user_file = world.home / "settings.json"
    project_file = world.root / PROJECT_FILE
    files = {project_file: projects_keys(world), user_file: users_keys(world)}
    found = []
    for file, keys in files.items():
        for key in keys:
            if key not in Settings.__struct_encode_fields__:
                fix = REPLACED.get(key, "Keiyaku has no such setting; it may be another tool's")
            elif key in USER_ONLY and file != user_file:
                fix = f"only you can set it, so move it to {user_file}"
            else:
                continue
            found.append(Ignored(f"`{trust.inert_name(key)}` in {file} is ignored", fix))
    return found


def notes_on_ignored(world: World) -> list[str]:
    """For a command that must go on whatever the files hold, and which may not need them."""
    try:
        return [str(section) for section in ignored(world)]
    except (Refused, OSError):  # Whatever needs the settings reports this itself.
        return []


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
        if key in known or key in REPLACED:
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
