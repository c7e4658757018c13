"""Finding an agent's program before a worker is born."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.errors import Refused
from keiyaku.system import extras


def require_library(extra: str, module: str) -> None:
    extras.require(extra, module, code="agent-missing")


def find_agent(
    archetype: Archetype, workdir: Path, program: str, install: str, bundled: str = ""
) -> tuple[str, ...]:
    """The archetype's `command`; else the program at `bundled`, in a package; else on PATH."""
    if archetype.command:
        return find_command(archetype, workdir)
    package, _, inside = bundled.partition("/")
    spec = find_spec(package) if package else None
    if spec and spec.origin and (path := Path(spec.origin).parent / inside).is_file():
        return (str(path),)
    if found := _which(program, archetype):
        return (found,)
    raise Refused("agent-missing", f"{program} is not installed", install)


def find_command(archetype: Archetype, workdir: Path) -> tuple[str, ...]:
    """The archetype's `command`, once its program is known to exist."""
    if not archetype.command:
        message = f"archetype {archetype.name} has no command"
        raise Refused("bad-archetype", message, "add one, such as `command: [my-agent, --quiet]`")
    program, *arguments = archetype.command
    program = os.path.expanduser(program)
    if not _which(str(workdir / program) if os.sep in program else program, archetype):
        raise Refused(
            "agent-missing",
            f"archetype {archetype.name} runs {program!r}, and there is no such program",
            "install it, or correct `command`, which is a list of the program and its arguments",
        )
    return program, *arguments


def _which(program: str, archetype: Archetype) -> str | None:
    return shutil.which(program, path=archetype.env.get("PATH"))
