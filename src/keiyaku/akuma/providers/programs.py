"""Finding an agent's program, and the home in which it keeps its files."""

import os
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.errors import Refused
from keiyaku.system import extras


def home_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def require_library(extra: str, module: str) -> None:
    extras.require(extra, module, code="agent-missing")


def find_agent(
    archetype: Archetype, workdir: Path, program: str, install: str, bundled: str = ""
) -> tuple[str, ...]:
    """Use the archetype's `command`, or else the bundled program, or else the one on PATH.

    `bundled` is the name of a Python package, followed by the program's path inside it.
    """
    if archetype.command:
        return find_command(archetype, workdir)
    found = _find_bundled(bundled) or _which(program, archetype)
    if not found:
        raise Refused("agent-missing", f"{program} is not installed", install)
    return (found,)


def _find_bundled(bundled: str) -> str | None:
    if not bundled:
        return None
    package, _, inside = bundled.partition("/")
    spec = find_spec(package)
    if spec is None or not spec.origin:
        return None
    path = Path(spec.origin).parent / inside
    if not path.is_file():
        return None
    return str(path)


def find_command(archetype: Archetype, workdir: Path) -> tuple[str, ...]:
    """The archetype's `command`, once its program is known to exist."""
    if not archetype.command:
        message = f"archetype {archetype.name} has no command"
        raise Refused("bad-archetype", message, "add one, such as `command: [my-agent, --quiet]`")
    program, *arguments = archetype.command
    program = os.path.expanduser(program)
    sought = program
    if os.sep in program:
        sought = str(workdir / program)
    if not _which(sought, archetype):
        raise Refused(
            "agent-missing",
            f"archetype {archetype.name} runs {program!r}, and there is no such program",
            "install it, or correct `command`, which is a list of the program and its arguments",
        )
    return program, *arguments


def _which(program: str, archetype: Archetype) -> str | None:
    return shutil.which(program, path=archetype.env.get("PATH"))
