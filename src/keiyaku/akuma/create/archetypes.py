"""Archetypes: the user's own, then the project's, then the ready-made ones."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import registry
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system import front_matter
from keiyaku.system.text import read_file
from keiyaku.world import World

READY_MADE = ("claude", "codex", "opencode", "pi")
KEYS = [key for key in Archetype.__struct_encode_fields__ if key not in ("name", "body")]
# A project's archetype may not set these. They choose which of the user's files the sandbox
# opens, or they load code before the sandbox is in place.
USERS_VARIABLES = (
    "HOME",
    "*_HOME",
    "XDG_*",
    "TMPDIR",
    "*_CONFIG",
    "*_CONFIG_*",
    "*_AGENT_DIR",
    "KEIYAKU_*",
    "PI_*_DIR",
    "OPENCODE_*_DIR",
    "CLAUDE_*_DIR",
    "*_CREDENTIALS",
    "*_CREDENTIALS_FILE",
    "PATH",
    "LD_*",
    "DYLD_*",
    "GCONV_PATH",
    "GLIBC_*",
    "ENV",
    "BASH*",
    "SHELLOPTS",
)


def find(world: World, name: str) -> Archetype:
    own = _files(world.home)
    shared = _files(world.project)
    if name in own:
        return _read(own[name])
    if name in shared:
        return _read_shared(shared[name])
    if name in READY_MADE:
        return Archetype(name=name, provider=name)
    if name == "worker":
        return _first_installed(world)
    known = names(world)
    hint = did_you_mean(name, known) or f"the archetypes are {', '.join(known)}"
    raise Refused("unknown-archetype", f"there is no archetype {name!r}", hint)


def names(world: World) -> list[str]:
    return sorted({*_files(world.home), *_files(world.project), *READY_MADE, "worker"})


def _files(directory: Path) -> dict[str, Path]:
    return {path.stem: path for path in directory.glob("akuma/*.md")}


def _read(path: Path) -> Archetype:
    if not re.fullmatch(r"\w[\w.-]*", path.stem):
        message = f"{path}: an archetype's name has only letters, digits, dots and hyphens"
        raise Refused("bad-archetype", message, "rename the file")
    keys, body = front_matter.split(read_file(path), str(path))
    for key in keys:
        if key not in KEYS:
            hint = did_you_mean(key, KEYS) or f"the keys are {', '.join(KEYS)}"
            raise Refused("bad-archetype", f"{path}: unknown key {key!r}", hint)
    given = {key: value for key, value in keys.items() if value is not None}
    if isinstance(given.get("command"), str):
        hint = "write it as a list, such as `command: [sh, -c, 'make fix']`"
        raise Refused("bad-archetype", f"{path}: `command` is not a list", hint)
    try:
        fields = given | {"name": path.stem, "body": body.strip()}
        return msgspec.convert(fields, Archetype, strict=False)
    except msgspec.ValidationError as error:
        raise Refused("bad-archetype", f"{path}: {error}") from error


def _read_shared(path: Path) -> Archetype:
    """Read a project's archetype. Anybody may have committed it, so it can open nothing."""
    archetype = _read(path)
    move = "move the file to $KEIYAKU_HOME/akuma/"
    cannot = f"{path}: a project's archetype cannot"
    if archetype.writable:
        raise Refused("bad-archetype", f"{cannot} set `writable`", f"pass --writable, or {move}")
    for name in archetype.env:
        if any(fnmatchcase(name, pattern) for pattern in USERS_VARIABLES):
            raise Refused("bad-archetype", f"{cannot} set ${name}", move)
    key = archetype.api_key_env
    if key and not re.fullmatch(r"\w+_API_KEY", key):
        hint = f"name a variable that ends in _API_KEY, or {move}"
        raise Refused("bad-archetype", f"{cannot} take its key from ${key}", hint)
    return archetype


def _first_installed(world: World) -> Archetype:
    for name in READY_MADE:
        archetype = find(world, name)
        with suppress(Refused):
            registry.find(archetype.provider).locate(archetype, world.root)
            return replace(archetype, name="worker")
    raise Refused(
        "agent-missing",
        "`worker` is the first coding agent that is installed, and none is",
        f"pip install 'keiyaku[claude]', or define {world.home / 'akuma' / 'worker.md'}",
    )
