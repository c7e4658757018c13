"""Finding an agent's program before a worker is born."""

import os
import shutil
from pathlib import Path

from keiyaku.akuma.records import Archetype
from keiyaku.errors import Refused


def find_command(archetype: Archetype, workdir: Path) -> tuple[str, ...]:
    """The archetype's `command`, once its program is known to exist."""
    if not archetype.command:
        message = f"archetype {archetype.name} has no command"
        raise Refused("bad-archetype", message, "add one, such as `command: [my-agent, --quiet]`")
    program, *arguments = archetype.command
    program = os.path.expanduser(program)
    if not which(str(workdir / program) if os.sep in program else program, archetype):
        raise Refused(
            "agent-missing",
            f"archetype {archetype.name} runs {program!r}, and there is no such program",
            "install it, or correct `command`, which is a list of the program and its arguments",
        )
    return program, *arguments


def which(program: str, archetype: Archetype) -> str | None:
    return shutil.which(program, path=archetype.env.get("PATH"))
