"""Putting Keiyaku into a host, which is the agent program that a user talks to.

Skills go in the host's skills folder. The MCP tools are added by whatever means that host has.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.claude import provider as claude
from keiyaku.akuma.providers.codex import settings as codex
from keiyaku.akuma.providers.opencode import settings as opencode
from keiyaku.akuma.providers.pi import settings as pi
from keiyaku.errors import Fault, Refused
from keiyaku.system.files import write_atomically
from keiyaku.upkeep import codex_config
from keiyaku.world import World

HOSTS = ("claude", "codex", "opencode", "pi")
HOSTS_WITH_MCP_COMMAND = ("claude", "codex")  # The others get the tools through a file of ours.
DATA = Path(__file__).parents[1] / "hosts"
SERVER = [sys.executable, "-P", "-m", "keiyaku", "mcp"]
MARK = "Installed by `keiyaku install`, which will overwrite it."
MCP_COMMAND_SECONDS = 120
# How long a host may let one of our tools take. Checks and runs outlast the usual few minutes.
TOOL_SECONDS = 24 * 3600


def install(host: str, world: World) -> bool:
    """Returns whether anything changed."""
    program = program_of(host)
    files = _files(host)
    for path in files:
        if path.exists() and not _is_ours(path):
            raise Refused("in-the-way", f"{path} is not Keiyaku's", "move it, and try again")

    changed = False
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)
            changed = True
    if host not in HOSTS_WITH_MCP_COMMAND:
        return changed

    registered = _registered_command(host)
    if registered != SERVER[0]:
        if registered is not None:  # It is that of another installation of Keiyaku.
            _run_mcp_command(host, program, "remove")
        _run_mcp_command(host, program, "add", "--", *SERVER)
        changed = True
    if host == "codex" and codex_config.complete(_settings_file(host), world, TOOL_SECONDS):
        changed = True
    return changed


def uninstall(host: str) -> bool:
    """Returns whether anything changed."""
    changed = False
    if host in HOSTS_WITH_MCP_COMMAND and _registered_command(host) is not None:
        _run_mcp_command(host, program_of(host), "remove")
        if host == "codex":
            codex_config.remove_grace(_settings_file(host))
        changed = True
    for path in _files(host):
        if path.exists() and _is_ours(path):
            path.unlink()
            _remove_empty_parents(path, _folder(host))
            changed = True
    return changed


def program_of(host: str) -> Sequence[str]:
    """The user's own program, if there is one, or else the one that came with an SDK."""
    found = shutil.which(host)
    if found:
        return [found]
    return registry.find(host).locate(Archetype(name=host, provider=host), Path.home())[:1]


def _folder(host: str) -> Path:
    """Where the host keeps the user's configuration."""
    if host == "claude":
        return claude.directory(os.environ)
    if host == "codex":
        return codex.directory(os.environ)
    if host == "opencode":
        return opencode.directories(os.environ)[0]
    return pi.directory(os.environ)


def _files(host: str) -> dict[Path, bytes]:
    """Every file that we install, with its content. Each holds `MARK`."""
    folder = _folder(host)
    files = {}
    for skill in DATA.glob("skills/*/SKILL.md"):
        text = f"{skill.read_text(encoding='utf-8')}\n<!-- {MARK} -->\n"
        files[folder / skill.relative_to(DATA)] = text.encode()
    if host == "pi":
        source = (DATA / "pi/keiyaku.js").read_text(encoding="utf-8")
        source = source.replace('["keiyaku", "mcp"]', json.dumps(SERVER))
        files[folder / "extensions/keiyaku.js"] = f"// {MARK}\n{source}".encode()
    if host == "opencode":  # It reads this file first, and lays the user's opencode.json over it.
        config = {
            "$schema": "https://opencode.ai/config.json",
            "mcp": {
                "keiyaku": {"type": "local", "command": SERVER, "timeout": TOOL_SECONDS * 1000}
            },
        }
        files[folder / "config.json"] = f"// {MARK}\n{json.dumps(config)}\n".encode()
    return files


def _is_ours(path: Path) -> bool:
    return MARK.encode() in path.read_bytes()


def _remove_empty_parents(path: Path, top: Path) -> None:
    """Up to `top`, which stays."""
    with suppress(OSError):  # `rmdir` fails at the first one that is not empty.
        for parent in path.parents:
            if parent == top:
                break
            parent.rmdir()


def _settings_file(host: str) -> Path:
    if host == "claude":
        return claude.state_file(os.environ)
    return _folder(host) / "config.toml"


def _registered_command(host: str) -> str | None:
    """Our server's command in the host's settings."""
    path = _settings_file(host)
    if not path.exists():
        return None
    try:
        text = path.read_text(encoding="utf-8-sig")
        if host == "claude":
            servers = json.loads(text).get("mcpServers", {})
        else:
            servers = tomllib.loads(text).get("mcp_servers", {})
    except ValueError as error:
        raise Refused("malformed", f"{path}: {error}") from error
    server = servers.get("keiyaku")
    if not server:
        return None
    return str(server.get("command", ""))


def _run_mcp_command(host: str, program: Sequence[str], verb: str, *rest: str) -> None:
    command = [*program, "mcp", verb]
    if host == "claude":
        command += ["--scope", "user"]
    command += ["keiyaku", *rest]
    _folder(host).mkdir(parents=True, exist_ok=True)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=MCP_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise Fault("host", f"`{host} mcp {verb}` did not end") from error
    if done.returncode:
        raise Fault("host", f"`{host} mcp {verb}` failed: {(done.stderr or done.stdout).strip()}")
