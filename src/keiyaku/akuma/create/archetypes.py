"""Archetypes: the user's own, then the project's, then the ready-made ones."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from keiyaku.akuma.create import agent_files, archetype_risks
from keiyaku.akuma.model.records import Archetype, CarriedArchetype
from keiyaku.akuma.providers import registry
from keiyaku.consent import trust
from keiyaku.consent.names import network_hosts
from keiyaku.consent.trust import TrustRequest
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system import extras, front_matter
from keiyaku.system.files import write_atomically
from keiyaku.system.text import read_file
from keiyaku.world import World

READY_MADE = ("claude", "codex", "opencode", "pi")
_NOT_KEYS = ("name", "body", "untrusted")
KEYS = [key for key in Archetype.__struct_encode_fields__ if key not in _NOT_KEYS]


def find(world: World, name: str) -> Archetype:
    archetype = _find(world, name)
    agent_files.require_trusted(world, archetype.provider)
    return archetype


def _find(world: World, name: str) -> Archetype:
    own = _files(world.home)
    shared = _files(world.project)
    if name in own:
        return _parse(own[name], read_file(own[name]))
    if name in shared:
        return _admit(world, shared[name], read_file(shared[name]))
    if name in READY_MADE:
        return Archetype(name=name, provider=name)
    if name == "worker":
        return _first_installed(world)
    known = names(world)
    hint = did_you_mean(name, known) or f"the archetypes are {', '.join(known)}"
    raise Refused("unknown-archetype", f"there is no archetype {name!r}", hint)


def names(world: World) -> list[str]:
    return sorted({*defined(world), *READY_MADE, "worker"})


def defined(world: World) -> list[str]:
    """The names that have a file."""
    return sorted({*_files(world.home), *_files(world.project)})


def requests(world: World) -> list[TrustRequest]:
    """What `keiyaku trust` would accept of the project's archetypes."""
    found = []
    for _, path in sorted(_in_use(world).items()):
        with suppress(Refused):  # A faulty one is refused when it is called, trusted or not.
            request = _request(world, path, _parse(path, read_file(path)))
            if request:
                found.append(request)
    return found


def describe_untrusted(request: TrustRequest) -> str:
    return f"{request.file}: a project's archetype cannot {request.risk} until it is trusted"


def carry(world: World, name: str) -> CarriedArchetype | None:
    """The project's archetype of this name, if it has one. Refuses as `find` would."""
    path = _in_use(world).get(name)
    if not path:
        return None
    text = read_file(path)
    return CarriedArchetype(text, trusted=not _admit(world, path, text).untrusted)


def put_down(world: World, name: str, carried: CarriedArchetype) -> None:
    """Define it in a temporary World. Nothing else that is there becomes trusted."""
    path = world.project / f"akuma/{name}.md"
    write_atomically(path, carried.text.encode())
    request = _request(world, path, _parse(path, carried.text))
    if request and carried.trusted:
        trust.accept(world, [request])


def _in_use(world: World) -> dict[str, Path]:
    """The project's files, less those that the user's own take the place of."""
    own = _files(world.home)
    return {name: path for name, path in _files(world.project).items() if name not in own}


def _files(directory: Path) -> dict[str, Path]:
    return {path.stem: path for path in directory.glob("akuma/*.md")}


def _parse(path: Path, text: str) -> Archetype:
    if not re.fullmatch(r"\w[\w.-]*", path.stem):
        message = f"{path}: an archetype's name has only letters, digits, dots and hyphens"
        raise Refused("bad-archetype", message, "rename the file")
    keys, body = front_matter.split(text, str(path))
    for key in keys:
        if key not in KEYS:
            hint = did_you_mean(key, KEYS) or f"the keys are {', '.join(KEYS)}"
            raise Refused("bad-archetype", f"{path}: unknown key {key!r}", hint)
    given = {key: value for key, value in keys.items() if value is not None}
    if isinstance(given.get("command"), str):
        hint = "write it as a list, such as `command: [sh, -c, 'make fix']`"
        raise Refused("bad-archetype", f"{path}: `command` is not a list", hint)
    _check_network(path, given.get("network", "enabled"))
    try:
        fields = given | {"name": path.stem, "body": body.strip()}
        return msgspec.convert(fields, Archetype, strict=False)
    except msgspec.ValidationError as error:
        raise Refused("bad-archetype", f"{path}: {error}") from error


def _check_network(path: Path, network: object) -> None:
    hint = "`network` is enabled, disabled or a list of hosts, such as [example.com]"
    if network in ("enabled", "disabled"):
        return
    if not isinstance(network, list):
        raise Refused("bad-archetype", f"{path}: `network` cannot be {network!r}", hint)
    try:
        network_hosts(map(str, network))
    except ValueError as error:
        raise Refused("bad-archetype", f"{path}: `network`: {error}", hint) from error


def _admit(world: World, path: Path, text: str) -> Archetype:
    """A project's archetype. Anybody may have committed it, so it opens nothing untrusted."""
    archetype = _parse(path, text)
    request = _request(world, path, archetype)
    if not request or trust.read(world).covers(request):
        return archetype
    if request.risk:
        raise Refused("untrusted", describe_untrusted(request), trust.HOW_TO_TRUST)
    return replace(archetype, untrusted=True)


def _request(world: World, path: Path, archetype: Archetype) -> TrustRequest | None:
    archetype_risks.refuse_users_variables(archetype, path)
    is_ready_made = archetype.name in (*READY_MADE, "worker")
    return archetype_risks.request_of(world, archetype, is_ready_made=is_ready_made)


def _first_installed(world: World) -> Archetype:
    for name in READY_MADE:
        archetype = _find(world, name)
        with suppress(Refused):
            registry.find(archetype.provider).locate(archetype, world.root)
            return replace(archetype, name="worker")
    raise Refused(
        "agent-missing",
        "`worker` is the first coding agent that is installed, and none is",
        f"{extras.how_to_add('claude')}\nor define {world.home / 'akuma' / 'worker.md'}",
    )
